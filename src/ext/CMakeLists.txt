target_sources(weir_objects PRIVATE
  dynamic_window.c finalize.c messages.c pack.c scratch.c setup.c triggered.c words.c)
