/*
 * What a program can ask Weir about itself. Later versions may add settings and paths, so look for
 * names rather than indices. The texts belong to the library.
 */
#ifndef WEIR_INFO_H
#define WEIR_INFO_H

#include <stdint.h>
#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    WEIR_SETTING_NAME = 0,
    WEIR_SETTING_DEFAULT = 1,
    WEIR_SETTING_VALUES = 2, /* what it accepts */
    WEIR_SETTING_HELP = 3
} weir_setting_part_t;

/* One part of the description of a WEIR_* variable, or NULL past the last. Needs no MPI. */
const char *weir_info_setting(size_t index, weir_setting_part_t part);

/* Reads the settings, as the first communicator would. Needs no MPI. */
weir_status_t weir_info_check_settings(void);

/* The name of a path that messages can take, or NULL past the last. `messages`, unless it is NULL,
 * gets the number that took it on their way to this process. */
const char *weir_info_path(size_t index, uint64_t *messages);

/* How this rank's GPU reaches a peer's memory, from far to near. */
typedef enum {
    WEIR_INFO_OTHER_NODE = 0,
    WEIR_INFO_NO_LINK = 1, /* in this node, but GPU data go through host memory */
    WEIR_INFO_PCIE = 2,
    WEIR_INFO_NVLINK = 3,
    WEIR_INFO_SAME_GPU = 4
} weir_info_link_t;

/* The link from the stream's GPU to the first GPU that the peer has used with Weir. It is local,
 * but may block while Weir tries the link. If either has no GPU, it only tells the nodes apart. */
weir_status_t weir_info_link(int peer, weir_comm_t *comm, weir_stream_t *stream,
                             weir_info_link_t *link);

typedef enum {
    WEIR_NETWORK_TRANSPORT = 0, /* such as "MPI" or "UCX 1.22.0"; "" if all ranks are in one node */
    WEIR_NETWORK_ADAPTER = 1,   /* this rank's; "" if the transport cannot tell */
    WEIR_NETWORK_GPUDIRECT = 2, /* of the stream's GPU: "off", "failed", "on" or "on, flushed" */
    WEIR_NETWORK_REASON = 3,    /* why that is off or has failed; otherwise "" */
    /* "off", "untried", "failed", or with UCX's lane such as "on, rc_gda". Plans and windows in GPU
     * memory try it as they are made. */
    WEIR_NETWORK_DOORBELL = 4,
    WEIR_NETWORK_DOORBELL_REASON = 5 /* why that is off, or its first failure; otherwise "" */
} weir_network_part_t;

/* One part of the description of the communicator's network. It is local, but may block while Weir
 * tries GPUDirect RDMA. The text lasts until MPI_Finalize. */
weir_status_t weir_info_network(weir_comm_t *comm, weir_stream_t *stream, weir_network_part_t part,
                                const char **text);

/*
 * For comparing networks in one job: later communicators act as if WEIR_NET and WEIR_GPUDIRECT had
 * these values, of which NULL keeps one. All ranks call it, when none has a communicator. A GPU can
 * get GPUDirect RDMA in this way only if the first call comes before Weir first uses that GPU.
 */
weir_status_t weir_info_switch_network(const char *net, const char *gpudirect);

/* The same for WEIR_DOORBELL. */
weir_status_t weir_info_switch_doorbell(const char *doorbell);

#ifdef __cplusplus
}
#endif

#endif
