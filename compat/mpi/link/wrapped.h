/* The calls that the layer wraps. The file that includes this, after <mpi.h>, defines WRAPPED. */
#ifndef GUARDED
#define GUARDED WRAPPED
#endif
#if MPI_VERSION >= 4
#define COUNTED(name) WRAPPED(name) WRAPPED(name##_c)
#else
#define COUNTED(name) WRAPPED(name)
#endif
#if HAS_MPI_4_CALLS
#define PERSISTENT(form, name) form(MPI_##name##_init)
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define PERSISTENT(form, name) form(MPIX_##name##_init)
#else
#define PERSISTENT(form, name)
#endif
#define COLLECTIVE(name, nonblocking)                                                              \
    COUNTED(MPI_##name) COUNTED(MPI_##nonblocking) PERSISTENT(COUNTED, name)

/* clang-format off */
WRAPPED(MPI_Abort) WRAPPED(MPI_Cancel) WRAPPED(MPI_Cart_create) WRAPPED(MPI_Cart_sub)
WRAPPED(MPI_Comm_create) WRAPPED(MPI_Comm_create_group) WRAPPED(MPI_Comm_disconnect)
WRAPPED(MPI_Comm_dup) WRAPPED(MPI_Comm_dup_with_info) WRAPPED(MPI_Comm_free)
WRAPPED(MPI_Comm_idup) WRAPPED(MPI_Intercomm_create)
WRAPPED(MPI_Comm_set_name) WRAPPED(MPI_Comm_split) WRAPPED(MPI_Comm_split_type)
WRAPPED(MPI_Compare_and_swap) WRAPPED(MPI_Dist_graph_create) WRAPPED(MPI_Dist_graph_create_adjacent)
WRAPPED(MPI_Error_string) WRAPPED(MPI_Fetch_and_op) WRAPPED(MPI_File_open)
WRAPPED(MPI_File_read_all_end) WRAPPED(MPI_File_read_at_all_end) WRAPPED(MPI_File_read_ordered_end)
WRAPPED(MPI_File_write_all_end) WRAPPED(MPI_File_write_at_all_end)
WRAPPED(MPI_File_write_ordered_end) WRAPPED(MPI_Finalize) WRAPPED(MPI_Graph_create)
WRAPPED(MPI_Improbe) WRAPPED(MPI_Init) WRAPPED(MPI_Init_thread) WRAPPED(MPI_Intercomm_merge)
WRAPPED(MPI_Op_free) WRAPPED(MPI_Type_free)
WRAPPED(MPI_Iprobe) WRAPPED(MPI_Mprobe) WRAPPED(MPI_Probe) WRAPPED(MPI_Request_free)
WRAPPED(MPI_Request_get_status) WRAPPED(MPI_Start) WRAPPED(MPI_Startall) WRAPPED(MPI_Test)
WRAPPED(MPI_Testall) WRAPPED(MPI_Testany) WRAPPED(MPI_Testsome) WRAPPED(MPI_Wait)
WRAPPED(MPI_Waitall) WRAPPED(MPI_Waitany) WRAPPED(MPI_Waitsome) WRAPPED(MPI_Win_attach)

COUNTED(MPI_Accumulate) COUNTED(MPI_Bsend) COUNTED(MPI_Bsend_init) COUNTED(MPI_Buffer_attach)
COUNTED(MPI_Buffer_detach) COUNTED(MPI_File_iread) COUNTED(MPI_File_iread_all)
COUNTED(MPI_File_iread_at) COUNTED(MPI_File_iread_at_all) COUNTED(MPI_File_iread_shared)
COUNTED(MPI_File_iwrite) COUNTED(MPI_File_iwrite_all) COUNTED(MPI_File_iwrite_at)
COUNTED(MPI_File_iwrite_at_all) COUNTED(MPI_File_iwrite_shared) COUNTED(MPI_File_read)
COUNTED(MPI_File_read_all) COUNTED(MPI_File_read_all_begin) COUNTED(MPI_File_read_at)
COUNTED(MPI_File_read_at_all) COUNTED(MPI_File_read_at_all_begin) COUNTED(MPI_File_read_ordered)
COUNTED(MPI_File_read_ordered_begin) COUNTED(MPI_File_read_shared) COUNTED(MPI_File_write)
COUNTED(MPI_File_write_all) COUNTED(MPI_File_write_all_begin) COUNTED(MPI_File_write_at)
COUNTED(MPI_File_write_at_all) COUNTED(MPI_File_write_at_all_begin) COUNTED(MPI_File_write_ordered)
COUNTED(MPI_File_write_ordered_begin) COUNTED(MPI_File_write_shared) COUNTED(MPI_Get)
COUNTED(MPI_Get_accumulate) COUNTED(MPI_Ibsend) COUNTED(MPI_Imrecv) COUNTED(MPI_Irecv)
COUNTED(MPI_Irsend) COUNTED(MPI_Isend) COUNTED(MPI_Issend) COUNTED(MPI_Mrecv) COUNTED(MPI_Pack)
COUNTED(MPI_Pack_external) COUNTED(MPI_Put) COUNTED(MPI_Raccumulate) COUNTED(MPI_Recv)
COUNTED(MPI_Recv_init) COUNTED(MPI_Reduce_local) COUNTED(MPI_Rget) COUNTED(MPI_Rget_accumulate)
COUNTED(MPI_Rput) COUNTED(MPI_Rsend) COUNTED(MPI_Rsend_init) COUNTED(MPI_Send)
COUNTED(MPI_Send_init) COUNTED(MPI_Sendrecv) COUNTED(MPI_Sendrecv_replace) COUNTED(MPI_Ssend)
COUNTED(MPI_Ssend_init) COUNTED(MPI_Unpack) COUNTED(MPI_Unpack_external) COUNTED(MPI_Win_create)

WRAPPED(MPI_Win_complete) WRAPPED(MPI_Win_create_dynamic) WRAPPED(MPI_Win_detach)
WRAPPED(MPI_Win_fence) WRAPPED(MPI_Win_flush) WRAPPED(MPI_Win_flush_all)
WRAPPED(MPI_Win_flush_local) WRAPPED(MPI_Win_flush_local_all) WRAPPED(MPI_Win_free)
WRAPPED(MPI_Win_get_attr) WRAPPED(MPI_Win_lock) WRAPPED(MPI_Win_lock_all) WRAPPED(MPI_Win_post)
WRAPPED(MPI_Win_start) WRAPPED(MPI_Win_sync) WRAPPED(MPI_Win_unlock) WRAPPED(MPI_Win_unlock_all)
COUNTED(MPI_Win_allocate) COUNTED(MPI_Win_allocate_shared) COUNTED(MPI_Win_shared_query)

WRAPPED(MPI_Barrier) WRAPPED(MPI_Ibarrier) PERSISTENT(WRAPPED, Barrier)
COLLECTIVE(Allgather, Iallgather) COLLECTIVE(Allgatherv, Iallgatherv)
COLLECTIVE(Allreduce, Iallreduce) COLLECTIVE(Alltoall, Ialltoall) COLLECTIVE(Alltoallv, Ialltoallv)
COLLECTIVE(Alltoallw, Ialltoallw) COLLECTIVE(Bcast, Ibcast) COLLECTIVE(Exscan, Iexscan)
COLLECTIVE(Gather, Igather) COLLECTIVE(Gatherv, Igatherv)
COLLECTIVE(Neighbor_allgather, Ineighbor_allgather)
COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv)
COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall)
COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv)
COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw) COLLECTIVE(Reduce, Ireduce)
COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block) COLLECTIVE(Reduce_scatter, Ireduce_scatter)
COLLECTIVE(Scan, Iscan) COLLECTIVE(Scatter, Iscatter) COLLECTIVE(Scatterv, Iscatterv)

#if HAS_MPI_4_CALLS
COUNTED(MPI_Isendrecv) COUNTED(MPI_Isendrecv_replace) WRAPPED(MPI_Psend_init)
WRAPPED(MPI_Precv_init) WRAPPED(MPI_Session_init) WRAPPED(MPI_Session_finalize)
WRAPPED(MPI_Comm_idup_with_info) WRAPPED(MPI_Comm_create_from_group)
WRAPPED(MPI_Intercomm_create_from_groups)
WRAPPED(MPI_Parrived) WRAPPED(MPI_Pready) WRAPPED(MPI_Pready_list) WRAPPED(MPI_Pready_range)
#endif
#if HAS_MPI_4_1
WRAPPED(MPI_Request_get_status_all) WRAPPED(MPI_Request_get_status_any)
WRAPPED(MPI_Request_get_status_some) WRAPPED(MPI_Buffer_flush) WRAPPED(MPI_Buffer_iflush)
COUNTED(MPI_Comm_attach_buffer) COUNTED(MPI_Comm_detach_buffer) WRAPPED(MPI_Comm_flush_buffer)
WRAPPED(MPI_Comm_iflush_buffer) COUNTED(MPI_Session_attach_buffer)
COUNTED(MPI_Session_detach_buffer) WRAPPED(MPI_Session_flush_buffer)
WRAPPED(MPI_Session_iflush_buffer)
#endif
#ifdef MPIX_GPU_SUPPORT_CUDA
WRAPPED(MPIX_GPU_query_support) WRAPPED(MPIX_Query_cuda_support)
#endif
#if HAS_MPIX_ASYNC
WRAPPED(MPIX_Request_is_complete)
#endif

/* These may wait for other ranks. They have no wrapper, and are here for the guard of entries.h. */
#ifndef OPEN_MPI
GUARDED(MPI_Comm_accept) GUARDED(MPI_Comm_connect) GUARDED(MPI_Comm_join) GUARDED(MPI_Comm_set_info)
GUARDED(MPI_Comm_spawn) GUARDED(MPI_Comm_spawn_multiple)
GUARDED(MPI_File_close) GUARDED(MPI_File_preallocate) GUARDED(MPI_File_seek_shared)
GUARDED(MPI_File_set_atomicity) GUARDED(MPI_File_set_info) GUARDED(MPI_File_set_size)
GUARDED(MPI_File_set_view) GUARDED(MPI_File_sync)
GUARDED(MPI_Win_set_info) GUARDED(MPI_Win_test) GUARDED(MPI_Win_wait)
#endif
/* clang-format on */

#undef COLLECTIVE
#undef PERSISTENT
#undef COUNTED
#undef GUARDED
#undef WRAPPED
