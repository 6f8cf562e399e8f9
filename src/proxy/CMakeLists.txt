target_sources(weir_objects PRIVATE alert.c chan.c gpu_region.c gpudirect.c op.c stream_wait.c)
