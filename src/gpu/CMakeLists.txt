target_sources(weir_objects PRIVATE
  copy_engine.c gpu.c internal_stream.c mapper.c module.c occupancy.c op.c op_slot.c
  registry.c staging.c takeover.c trial.c work_slot.c)
