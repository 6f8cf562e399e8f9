target_sources(weir_objects PRIVATE access.c create.c direct.c map.c network.c progress.c shared.c)
