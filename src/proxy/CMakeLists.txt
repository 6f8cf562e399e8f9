target_sources(weir_objects PRIVATE chan.c doorbell.c gpudirect.c op.c stream_wait.c)
