target_sources(weir_objects PRIVATE
  copy_engine.c gpu.c internal_stream.c module.c occupancy.c op.c op_slot.c staging.c work_slot.c)
