target_sources(weir_objects PRIVATE chan.c op.c stream_wait.c)
