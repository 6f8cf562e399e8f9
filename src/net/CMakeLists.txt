target_sources(weir_objects PRIVATE
  mpi.c mpi_control.c mpi_requests.c mpi_target.c mpi_transfer.c net.c)
if(WEIR_HAVE_UCX)
  target_sources(weir_objects PRIVATE ucx.c ucx_library.c ucx_message.c ucx_origin.c ucx_rdma.c
    ucx_region.c ucx_target.c ucx_transfer.c ucx_worker.c)
  if(WEIR_DOORBELL)
    target_sources(weir_objects PRIVATE ucx_doorbell.c)
  else()
    target_sources(weir_objects PRIVATE ucx_doorbell_absent.c)
  endif()
  target_include_directories(weir_objects SYSTEM PUBLIC ${UCX_INCLUDE_DIR})
else()
  target_sources(weir_objects PRIVATE ucx_absent.c)
endif()

# The words of WEIR_NET, in the order of the table in net.c.
target_compile_definitions(weir_objects PRIVATE [[WEIR_TRANSPORTS="mpi|ucx"]])
