target_sources(weir_objects PRIVATE
  cancel.c drain.c exchange.c hooks.c incoming.c match.c network.c pair.c path.c post.c probe.c
  receive.c request.c send.c sender_match.c single_op.c stalls.c stream_gpu.c stream_host.c wait.c
  wire.c graph/branch.c graph/capture.c graph/mismatch.c graph/replay.c)
