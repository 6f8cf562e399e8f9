target_sources(weir_objects PRIVATE
  finalize.c messages.c pack.c scratch.c setup.c triggered.c words.c)
