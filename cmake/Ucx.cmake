# libweir loads UCX at run time, so the build needs only its headers. Sets WEIR_HAVE_UCX.
set(WEIR_HAVE_UCX OFF)
if(WEIR_DOORBELL AND NOT (WEIR_UCX AND WEIR_HAVE_CUDA))
  message(FATAL_ERROR "WEIR_DOORBELL=ON needs CUDA, and WEIR_UCX=ON")
elseif(NOT WEIR_UCX)
  return()
endif()

find_path(UCX_INCLUDE_DIR ucp/api/ucp_version.h HINTS ${UCX_HOME} ENV UCX_HOME PATH_SUFFIXES include
  DOC "The folder with UCX's headers")
if(UCX_INCLUDE_DIR)
  file(STRINGS ${UCX_INCLUDE_DIR}/ucp/api/ucp_version.h ucx_minor REGEX "define UCP_API_MINOR ")
  string(REGEX MATCH "[0-9]+" ucx_minor "${ucx_minor}")
endif()
if(ucx_minor GREATER_EQUAL 13)
  set(WEIR_HAVE_UCX ON)
  message(STATUS "Building the UCX transport, with the headers of UCX 1.${ucx_minor}")
else()
  message(STATUS "Leaving out the UCX transport: no headers of UCX 1.13 or later. Set UCX_HOME")
endif()
if(WEIR_DOORBELL AND NOT ucx_minor GREATER_EQUAL 22)
  message(FATAL_ERROR "WEIR_DOORBELL=ON needs the headers of UCX 1.22 or later. In a new build "
                      "folder, set UCX_HOME")
endif()
