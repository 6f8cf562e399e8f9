target_sources(weir_objects PRIVATE
  dynamic_window.c finalize.c messages.c pack.c reduce.c scratch.c setup.c tasks.c
  triggered.c words.c)
