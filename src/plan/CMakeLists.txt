target_sources(weir_objects PRIVATE
  create.c halo.c match.c network.c place.c progress.c proxy.c run.c shape.c)
