target_sources(weir_objects PRIVATE
  access.c create.c direct.c doorbell/launch.c eager.c keys.c landing.c map.c network.c progress.c serve.c shared.c)
