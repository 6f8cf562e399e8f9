target_sources(weir_objects PRIVATE
  abort.c child.c comm.c create.c exposure.c region.c stream.c timer.c watchdog.c)
