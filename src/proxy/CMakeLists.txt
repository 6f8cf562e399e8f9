target_sources(weir_objects PRIVATE chan.c doorbell.c gpu_region.c gpudirect.c op.c stream_wait.c)
