target_sources(weir_objects PRIVATE
  agree.c arguments.c arithmetic.c counters.c lock.c log.c settings.c status.c table.c thread.c)
