# weir_add_library(target NAME name EXPORTS map [SUBFOLDER folder])
#
# An installed shared library that exports what the version script lists. MPI_Comm differs between
# MPIs, so the soname names one: libNAME-MPI.so.0. Programs link with -lNAME all the same.
# Other projects know the target weir_X as weir::X.
function(weir_add_library target)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "NAME;EXPORTS;SUBFOLDER" "")
  set(folder ${CMAKE_INSTALL_LIBDIR})
  set(search_path $ORIGIN)
  if(library_SUBFOLDER)
    string(APPEND folder /${library_SUBFOLDER})
    string(REGEX REPLACE "[^/]+" .. way_back ${library_SUBFOLDER})
    list(APPEND search_path $ORIGIN/${way_back})
  endif()
  list(APPEND search_path ${WEIR_GIVEN_RPATH})
  set(map ${CMAKE_CURRENT_SOURCE_DIR}/${library_EXPORTS})
  add_library(${target} SHARED)
  string(REGEX REPLACE "^weir_" "" export_name ${target})
  add_library(weir::${export_name} ALIAS ${target})
  target_link_libraries(${target} PUBLIC MPI::MPI_C)
  target_compile_definitions(${target} INTERFACE ${WEIR_MPI_DEFINITIONS})
  target_link_options(${target} PRIVATE LINKER:--version-script=${map})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${library_NAME}-${WEIR_MPI_NAME} VERSION ${PROJECT_VERSION} SOVERSION 0
    EXPORT_NAME ${export_name} LINK_DEPENDS ${map} INSTALL_RPATH "${search_path}")
  set(plain_name ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lib${library_NAME}.so)
  add_custom_command(TARGET ${target} POST_BUILD BYPRODUCTS ${plain_name}
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_SONAME_FILE_NAME:${target}> ${plain_name})
  install(TARGETS ${target} EXPORT weir_targets LIBRARY DESTINATION ${folder} NAMELINK_SKIP)
  install(FILES ${plain_name} DESTINATION ${folder})
  set_property(GLOBAL APPEND PROPERTY WEIR_LIBRARIES "$<TARGET_FILE:${target}>=${map}")
endfunction()
