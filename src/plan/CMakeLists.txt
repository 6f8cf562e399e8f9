target_sources(weir_objects PRIVATE
  bind.c cells.c chunking.c collectives.c doorbell/launch.c export.c tree.c create.c fault.c halo.c host_mover.c match.c meet.c network.c place.c progress.c
  proxy.c reverse.c run.c shape.c varying/launch.c zcopy.c)
