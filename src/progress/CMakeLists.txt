target_sources(weir_objects PRIVATE mpi_sharing.c progress.c thread.c)
