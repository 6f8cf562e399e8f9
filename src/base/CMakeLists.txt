target_sources(weir_objects PRIVATE
  agree.c arguments.c counters.c lock.c log.c settings.c status.c thread.c)
