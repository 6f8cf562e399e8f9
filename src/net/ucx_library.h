/* UCX's library, loaded at run time. Its structs have field masks, so one build suits any release.
 */
#ifndef WEIR_NET_UCX_LIBRARY_H
#define WEIR_NET_UCX_LIBRARY_H

#include "base/status.h"

#include <stdbool.h>
#include <ucp/api/ucp.h>

/* Minor versions of UCX 1. From the second on, UCX can be forbidden to emulate a put or a get. */
enum { WEIR_UCX_OLDEST = 13, WEIR_UCX_OLDEST_FOR_GPUDIRECT = 21 };

#define WEIR_UCP_FUNCTIONS(X)                                                                      \
    X(am_data_release)                                                                             \
    X(am_recv_data_nbx)                                                                            \
    X(am_send_nbx)                                                                                 \
    X(cleanup)                                                                                     \
    X(config_modify)                                                                               \
    X(config_read)                                                                                 \
    X(config_release)                                                                              \
    X(context_query)                                                                               \
    X(ep_close_nbx)                                                                                \
    X(ep_create)                                                                                   \
    X(ep_flush_nbx)                                                                                \
    X(ep_print_info)                                                                               \
    X(ep_rkey_unpack)                                                                              \
    X(get_nbx)                                                                                     \
    X(init_version)                                                                                \
    X(mem_map)                                                                                     \
    X(mem_unmap)                                                                                   \
    X(put_nbx)                                                                                     \
    X(request_check_status)                                                                        \
    X(request_free)                                                                                \
    X(rkey_buffer_release)                                                                         \
    X(rkey_destroy)                                                                                \
    X(rkey_pack)                                                                                   \
    X(worker_create)                                                                               \
    X(worker_destroy)                                                                              \
    X(worker_progress)                                                                             \
    X(worker_query)                                                                                \
    X(worker_release_address)                                                                      \
    X(worker_set_am_recv_handler)

typedef struct {
#define DECLARE(name) __typeof__(ucp_##name) *(name);
    WEIR_UCP_FUNCTIONS(DECLARE)
#undef DECLARE
    __typeof__(ucs_status_string) *status_string;
    unsigned minor;
    char name[32]; /* such as "UCX 1.22.0" */
    bool can_forbid_emulation;
} weir_ucp_t;

/* Valid once weir_ucp_load has succeeded. */
extern weir_ucp_t weir_ucp;

/* Every call gives the outcome of the first. */
weir_status_t weir_ucp_load(void);

/* One that not every release has. */
weir_status_t weir_ucp_find(const char *name, void **function);

/* WEIR_OK for UCS_OK, else an error with UCX's text. */
weir_status_t weir_check_ucx(const char *what, ucs_status_t result);

#endif
