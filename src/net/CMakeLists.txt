target_sources(weir_objects PRIVATE mpi.c net.c)
