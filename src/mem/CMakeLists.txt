target_sources(weir_objects PRIVATE alloc.c classify.c ipc.c ipc_cache.c region.c)
