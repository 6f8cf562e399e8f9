! One subroutine for each Fortran binding. It passes `data` to the right, and then XORs over all ranks.
#define BODY \
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error); \
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error); \
    call MPI_Comm_dup(MPI_COMM_WORLD, comm, error); \
    call MPI_Isend(out, count, MPI_INTEGER, mod(rank + 1, ranks), 4, comm, requests(1), error); \
    call MPI_Mprobe(MPI_ANY_SOURCE, 4, comm, message, status, error); \
    call MPI_Imrecv(in, count, MPI_INTEGER, message, requests(2), error); \
    call MPI_Wait(requests(2), status, error); \
    call MPI_Get_count(status, MPI_INTEGER, received, error); \
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error); \
    call MPI_Allreduce(MPI_IN_PLACE, out, count, MPI_INTEGER, MPI_BXOR, comm, error); \
    call MPI_Comm_free(comm, error)

#define ARGUMENTS \
    integer(c_int), value :: count; \
    integer(c_int) :: out(count), in(count), received; \
    integer :: rank, ranks, error

subroutine shift_with_mpif_h(out, in, count, received) bind(C)
    use iso_c_binding
    implicit none
    include 'mpif.h'
    ARGUMENTS
    integer :: comm, message, requests(2), status(MPI_STATUS_SIZE)
    BODY
end subroutine

subroutine shift_with_use_mpi(out, in, count, received) bind(C)
    use iso_c_binding
    use mpi
    implicit none
    ARGUMENTS
    integer :: comm, message, requests(2), status(MPI_STATUS_SIZE)
    BODY
end subroutine

subroutine shift_with_use_mpi_f08(out, in, count, received) bind(C)
    use iso_c_binding
    use mpi_f08
    implicit none
    ARGUMENTS
    type(MPI_Comm) :: comm
    type(MPI_Message) :: message
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: status
    BODY
end subroutine

! The same for a window's base and size.
#define ATTRIBUTES \
    integer(c_int), value :: handle; \
    integer(MPI_ADDRESS_KIND) :: base, size; \
    logical :: found; \
    integer :: error

#define ASK(window) \
    call MPI_Win_get_attr(window, MPI_WIN_BASE, base, found, error); \
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, size, found, error)

subroutine ask_with_mpif_h(handle, base, size) bind(C)
    use iso_c_binding
    implicit none
    include 'mpif.h'
    ATTRIBUTES
    ASK(handle)
end subroutine

subroutine ask_with_use_mpi(handle, base, size) bind(C)
    use iso_c_binding
    use mpi
    implicit none
    ATTRIBUTES
    ASK(handle)
end subroutine

subroutine ask_with_use_mpi_f08(handle, base, size) bind(C)
    use iso_c_binding
    use mpi_f08
    implicit none
    ATTRIBUTES
    ASK(MPI_Win(handle))
end subroutine
