target_sources(weir_objects PRIVATE info.c)
