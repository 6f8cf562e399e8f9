target_sources(weir_objects PRIVATE bootstrap.c own_mpi.c thread_level.c)
