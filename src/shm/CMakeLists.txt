target_sources(weir_objects PRIVATE mailbox.c process.c)
