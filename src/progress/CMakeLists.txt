target_sources(weir_objects PRIVATE progress.c)
