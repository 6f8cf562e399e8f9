target_sources(weir_objects PRIVATE
  create.c halo.c match.c meet.c network.c place.c progress.c proxy.c run.c shape.c zcopy.c)
