target_sources(weir_objects PRIVATE mpi.c mpi_control.c net.c)
