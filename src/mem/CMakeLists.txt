target_sources(weir_objects PRIVATE alloc.c classify.c ipc.c region.c)
