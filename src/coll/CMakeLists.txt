target_sources(weir_objects PRIVATE
  calls.c copy_engine.c exec_queue.c executor.c host_channel.c host_sync.c islands.c launch.c offer.c resources.c
  sig_check.c signature.c team.c algo/allgather.c algo/broadcast.c algo/direct.c algo/reduce.c
  algo/schedule.c algo/select.c)
