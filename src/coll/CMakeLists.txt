target_sources(weir_objects PRIVATE
  blocks.c calls.c copy_engine.c exec_queue.c executor.c host_channel.c host_sync.c launch.c
  locations.c messages.c offer.c reply.c resources.c sig_check.c signature.c spans.c team.c
  algo/allgather.c algo/broadcast.c algo/bundled.c algo/direct.c algo/groups.c algo/reduce.c
  algo/scan.c algo/schedule.c algo/select.c algo/slots.c algo/topo.c
  dot/calls.c dot/cpu.c)
