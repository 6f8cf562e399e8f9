target_sources(weir_objects PRIVATE doorbell.c)
