/* The path that a message took, for the counters and the profile. */
#include "p2p/request.h"
#include "profile/profile.h"

void weir_request_take_path(weir_request_t *request, weir_path_t path)
{
    request->path = path;
    request->has_path = true;
    weir_counters.received[path] += !request->sends;
}

/* The receiver writes the protocol into a sending kernel's op slot. A send with no descriptor was
 * zero-copy, ordered by the CPUs. */
static weir_path_t path_of_kernel(const weir_request_t *send)
{
    weir_xfer_desc_t desc;
    return weir_op_slot_read_desc(send->op.handle, &desc) ? weir_path_of_desc(&desc)
                                                          : WEIR_PATH_ZCOPY;
}

const char *weir_request_path_name(const weir_request_t *request)
{
    if (request->has_path)
        return weir_path_name(request->path);
    bool has_sent = request->sends && request->op.gpu && !request->is_cancelled &&
                    request->envelope.status == WEIR_OK;
    return has_sent ? weir_path_name(path_of_kernel(request)) : NULL;
}

weir_path_t weir_path_of_desc(const weir_xfer_desc_t *desc)
{
    if (desc->proto == WEIR_PROTO_RING)
        return desc->data_on_device ? WEIR_PATH_DEVICE_RING : WEIR_PATH_HOST_RING;
    return desc->proto == WEIR_PROTO_LL ? WEIR_PATH_LL : WEIR_PATH_ZCOPY;
}

void weir_request_count_in_profile(const weir_request_t *request)
{
    const char *path = weir_request_path_name(request);
    uint64_t bytes = request->envelope.length;
    weir_profile_count(&(weir_sample_t){request->profiled_call, path, request->memory_kind, bytes,
                                        request->returned_at - request->called_at});
    if (request->sends && path)
        weir_profile_count_traffic(request->comm->members[request->peer].world_rank, bytes);
}
