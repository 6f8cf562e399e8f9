target_sources(weir_objects PRIVATE group.c peer.c)
