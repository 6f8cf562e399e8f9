! What only Fortran's own variables show: handles, types, sections, and the refusals.
module host
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env
  use mpi_f08
  use rig
  implicit none

  type :: particle_t
    real :: x, y
    integer :: id
  end type

contains

  subroutine fortran_communicators() bind(C)
    type(MPI_Comm) :: reversed
    type(weir_comm_t) :: comm
    integer :: rank, size, ierror
    character(20) :: version
    call MPI_Comm_split(MPI_COMM_WORLD, 0, -me, reversed)
    call weir_comm_create(reversed, comm, ierror, name='backwards  ')
    call weir_comm_rank(comm, rank)
    call check(ierror == WEIR_OK .and. rank == ranks - 1 - me, 'an mpi_f08 communicator')
    call weir_send(rank, ranks, 0, comm, WEIR_NOW, ierror)
    call check_error(ierror, WEIR_ERR_ARGUMENT, 'communicator backwards has')
    call weir_comm_destroy(comm)
    call check(comm%handle == 0, 'the communicator is cleared')
    call MPI_Comm_free(reversed)

    call weir_comm_create(MPI_COMM_SELF%MPI_VAL, comm)
    call weir_comm_size(comm, size)
    call check(size == 1, 'the size of an integer communicator')
    call weir_comm_abort(comm)
    call weir_comm_error(comm, ierror)
    call check_error(ierror, WEIR_ERR_ABORTED, 'abort')
    call weir_comm_destroy(comm)
    call weir_comm_create(MPI_COMM_NULL, comm, ierror)
    call check_error(ierror, WEIR_ERR_ARGUMENT, 'MPI_COMM_NULL')

    write (version, '(i0, 2(".", i0))') WEIR_VERSION_MAJOR, WEIR_VERSION_MINOR, WEIR_VERSION_PATCH
    call check(weir_version()//'|' == trim(version)//'|', 'the version')
    call check(weir_status_string(WEIR_ERR_TIMEOUT)//'|' == 'timed out|', 'the text of a status')
  end subroutine

  subroutine double(arg) bind(C)
    type(c_ptr), value :: arg
    integer, pointer :: number
    call c_f_pointer(arg, number)
    number = 2 * number
  end subroutine

  subroutine fortran_host_streams() bind(C)
    type(weir_stream_t) :: stream
    integer, target, asynchronous :: number
    number = 1
    call weir_stream_create_host(stream)
    call weir_allreduce(number, number, WEIR_SUM, world, stream)
    call weir_stream_call(stream, double, c_loc(number))
    call weir_stream_destroy(stream)
    call check(number == 2 * ranks .and. stream%handle == 0, 'a call in stream order')
  end subroutine

  subroutine fortran_probes() bind(C)
    type(weir_request_t) :: requests(2)
    type(weir_envelope_t) :: envelope, envelopes(2)
    integer, asynchronous :: out(3), in(3)
    logical :: yes
    out = numbers(me, 3)
    call weir_iprobe(left(), 5, world, yes)
    call check(.not. yes, 'nothing is sent yet')
    call weir_irecv(in, left(), 6, world, WEIR_NOW, requests(1))
    call weir_test(requests(1), yes)
    call check(.not. yes, 'nothing is received yet')
    call weir_test(requests, yes)
    call check(.not. yes, 'nor with a null request beside it')
    call barrier()

    call weir_isend(out(1), right(), 5, world, WEIR_NOW, requests(2))
    call weir_probe(left(), WEIR_ANY_TAG, world, envelope)
    call check(envelope%tag == 5 .and. envelope%length == 4, 'the envelope of a probe')
    envelope = weir_envelope_t()
    call weir_iprobe(left(), 5, world, yes, envelope)
    call check(yes .and. envelope%length == 4, 'the envelope of an iprobe')
    call weir_recv(in(1:0), WEIR_PROC_NULL, 5, world, WEIR_NOW)
    call weir_recv(envelope%tag, left(), 5, world, WEIR_NOW)
    call weir_send(out, right(), 6, world, WEIR_NOW)
    yes = .false.
    do while (.not. yes)
      call weir_test(requests, yes, envelopes)
    end do
    call check(all(in == numbers(left(), 3)) .and. envelopes(1)%tag == 6, 'a test that completes')
  end subroutine

  subroutine fortran_any_type() bind(C)
    type(particle_t), asynchronous :: particles(3)
    character(5) :: words(2)
    logical :: flags(2, 2, 1, 1, 1, 1, 2)
    integer :: grid(4, 4), i
    integer, allocatable :: none(:), absent(:), every(:)
    type(weir_plan_t) :: plan
    particles = [(particle_t(real(me), real(i), me), i=1, 3)]
    words = merge('first', 'other', me == 0)
    flags = me == 0
    grid = me
    allocate (none(5:1))
    call weir_broadcast(particles(2:3), 0, world, WEIR_NOW)
    call weir_broadcast(words, 0, world, WEIR_NOW)
    call weir_broadcast(flags, 0, world, WEIR_NOW)
    call weir_broadcast(grid(2:3, 2:2), 0, world, WEIR_NOW)
    call weir_broadcast(none, 0, world, WEIR_NOW)
    call weir_broadcast(grid(me + 2:me, :), 0, world, WEIR_NOW)
    call weir_broadcast(grid(:, me + 1:me), 0, world, WEIR_NOW)
    call check(all(particles%id == [me, 0, 0]), 'a derived type')
    call check(all(words == 'first') .and. all(flags), 'characters, and logicals of rank 7')
    call check(sum(grid) == 14 * me .and. all(grid(2:3, 2) == 0), 'a part of one column')

    if (me == 0) allocate (every(ranks))
    call weir_gather(me, every, 0, world, WEIR_NOW)
    if (me == 0) call check(all(every == [(i, i=0, ranks - 1)]), 'an array that only the root has')
    if (me == 0) call weir_reduce(me, every(1), WEIR_MAX, 0, world, WEIR_NOW)
    if (me /= 0) call weir_reduce(me, absent, WEIR_MAX, 0, world, WEIR_NOW)
    if (me == 0) call check(every(1) == ranks - 1, 'a result that only the root has')

    ! The plan must hold the components themselves, which change after it is made.
    call weir_plan_create([weir_transfer(WEIR_DIRECTION_SEND, particles%x, right(), 0), &
                           weir_transfer(WEIR_DIRECTION_RECV, particles%y, left(), 0)], world, plan)
    particles%x = real(numbers(me, 3))
    call weir_plan_run(plan, WEIR_NOW)
    call check(all(nint(particles%y) == numbers(left(), 3)), 'components in a plan')
    call weir_plan_destroy(plan)
  end subroutine

  ! Each number is negative, or a fraction, so that a wrong type would show.
  subroutine fortran_number_types() bind(C)
    integer(int8) :: i8(2)
    integer(int16) :: i16(2)
    integer(int64) :: i64(2)
    real(real32) :: r32(2)
    real(real64) :: r64(2)
    complex(real32) :: c32(2)
    complex(real64) :: c64(2)
    i8 = int(-me, int8)
    i16 = int(-300 * me, int16)
    i64 = -2_int64**40 * me
    r32 = 0.5
    r64 = 0.25
    c32 = (0.5, -1)
    c64 = (0.25, -2)
    call weir_allreduce(i8, i8, WEIR_MIN, world, WEIR_NOW)
    call weir_allreduce(i16, i16, WEIR_MIN, world, WEIR_NOW)
    call weir_allreduce(i64, i64, WEIR_MAX, world, WEIR_NOW)
    call weir_allreduce(r32, r32, WEIR_SUM, world, WEIR_NOW)
    call weir_allreduce(r64, r64, WEIR_SUM, world, WEIR_NOW)
    call weir_allreduce(c32, c32, WEIR_SUM, world, WEIR_NOW)
    call weir_allreduce(c64, c64, WEIR_SUM, world, WEIR_NOW)
    call check(all(i8 == 1 - ranks .and. i16 == 300 * (1 - ranks) .and. i64 == 0), 'integers')
    call check(all(r32 == 0.5 * ranks .and. r64 == 0.25 * ranks), 'reals')
    call check(all(c32 == (0.5, -1) * ranks .and. c64 == (0.25, -2) * ranks), 'complex numbers')
  end subroutine

  subroutine send_assumed_size(array, ierror)
    integer, intent(in) :: array(*)
    integer, intent(out) :: ierror
    call weir_send(array, me, 0, world, WEIR_NOW, ierror)
  end subroutine

  subroutine fortran_refused_arrays() bind(C)
    integer, target :: grid(4, 4)
    type(particle_t), target :: particles(3)
    real, pointer :: ys(:)
    character(5) :: words(2)
    type(weir_request_t) :: requests(3)
    type(weir_envelope_t) :: envelopes(2)
    integer :: ierror
    logical :: found
    grid = 0
    ys => particles%y
    call weir_isend(grid(2, :), me, 0, world, WEIR_NOW, requests(1), ierror)
    call check_error(ierror, WEIR_ERR_ARGUMENT, 'weir_isend: buf is not contiguous')
    call weir_irecv(particles%x, me, 0, world, WEIR_NOW, requests(1), ierror)
    call check_error(ierror, WEIR_ERR_ARGUMENT, 'weir_irecv: buf is not contiguous')
    call weir_send(ys, me, 0, world, WEIR_NOW, ierror)
    call check_error(ierror, WEIR_ERR_ARGUMENT, 'weir_send: buf is not contiguous')
    call weir_recv(words(:)(1:2), me, 0, world, WEIR_NOW, ierror=ierror)
    call check_error(ierror, WEIR_ERR_ARGUMENT, 'weir_recv: buf is not contiguous')
    call weir_send(grid(4:1:-1, 1), me, 0, world, WEIR_NOW, ierror)
    call check_error(ierror, WEIR_ERR_ARGUMENT, 'weir_send: buf is not contiguous')
    call send_assumed_size(grid, ierror)
    call check_error(ierror, WEIR_ERR_ARGUMENT, 'buf is an assumed-size array')
    if (index(compiler_version(), 'GCC') > 0) then ! others may describe it as any derived type
      call weir_send(c_loc(grid), me, 0, world, WEIR_NOW, ierror)
      call check_error(ierror, WEIR_ERR_ARGUMENT, 'buf is a type(c_ptr)')
    end if
    call weir_wait(requests, WEIR_NOW, envelopes, ierror)
    call check_error(ierror, WEIR_ERR_ARGUMENT, '3 requests, but envelopes has room for 2')
    call weir_iprobe(me, 0, world, found, ierror=ierror)
    call check(ierror == WEIR_OK .and. .not. found, 'nothing was sent, and later calls work')
  end subroutine

  ! Rank 0 errs, and the others must not wait for it.
  subroutine fortran_refused_collectives() bind(C)
    character(*), parameter :: texts(12) = [character(50) :: 'recv has 4 bytes, but needs', &
      'recv has 0 bytes, but needs', 'do not divide among', 'differ in type or kind', &
      'complex numbers take only WEIR_SUM', 'the arrays must be integer', &
      'needs a count and an offset for each', 'the block of rank 1 has 1 at offset 99', &
      'weir_window_create: base is not contiguous', 'x must be real', &
      'x has 8 elements, but y has 7', 'x has 1 columns, but results has 2']
    type(weir_comm_t) :: comm
    type(weir_window_t) :: window
    integer :: a(8), b(8), ones(8), which, ierror
    integer(int64) :: memory(4)
    real :: x(8)
    real(real64) :: dots(2)
    complex :: z
    character(8) :: text
    a = 0
    ones = 1
    do which = 1, size(texts)
      call weir_comm_create(MPI_COMM_WORLD, comm)
      if (me /= 0) then
        if (which /= 9) call weir_barrier(comm, WEIR_NOW, ierror)
        if (which == 9) call weir_window_create(memory, comm, window, ierror)
        call check_error(ierror, WEIR_ERR_ABORTED, 'rank 0')
      else
        if (which == 1) call weir_allgather(a(1), b(1), comm, WEIR_NOW, ierror)
        if (which == 2) call weir_gather(a(1), root=0, comm=comm, stream=WEIR_NOW, ierror=ierror)
        if (which == 3) call weir_alltoall(a(1:1), b, comm, WEIR_NOW, ierror)
        if (which == 4) call weir_allreduce(a, x, WEIR_SUM, comm, WEIR_NOW, ierror)
        if (which == 5) call weir_allreduce(z, z, WEIR_PROD, comm, WEIR_NOW, ierror)
        if (which == 6) call weir_allreduce(text, text, WEIR_SUM, comm, WEIR_NOW, ierror)
        if (which == 7) call weir_allgatherv(a, b, ones(1:1), ones, comm, WEIR_NOW, ierror)
        if (which == 8) call weir_allgatherv(a, b, ones, [0, 99, 1, 2], comm, WEIR_NOW, ierror)
        if (which == 9) call weir_window_create(memory(::2), comm, window, ierror)
        if (which == 10) call weir_dot(a, b, dots(1), comm, WEIR_NOW, ierror)
        if (which == 11) call weir_dot(x, x(2:), dots(1), comm, WEIR_NOW, ierror)
        if (which == 12) call weir_dots(x, x, dots, comm, WEIR_NOW, ierror)
        call check_error(ierror, WEIR_ERR_ARGUMENT, trim(texts(which)))
      end if
      call weir_comm_destroy(comm)
    end do
  end subroutine

  subroutine fortran_refused_plans() bind(C)
    character(*), parameter :: texts(8) = [character(60) :: 'halo has 1 axes, but field has 2', &
      'each of its lists needs a value for each axis', 'axis 2 of field has 4 elements', &
      'weir_plan_create_halo: ghosts(1) is 3, but', 'field is not contiguous', &
      'the array of transfers(1) has an index outside', 'has more than four axes', &
      'is a list, so it and its indices must be contiguous']
    type(weir_comm_t) :: comm
    type(weir_plan_t) :: plan
    type(weir_halo_t) :: halo
    type(weir_transfer_t) :: transfer
    integer :: u(8, 4), wide(3, 3, 3, 3, 3), which, ierror
    integer, target :: indices(2)
    indices = [1, 0]
    do which = 1, size(texts)
      call weir_comm_create(MPI_COMM_WORLD, comm)
      halo = weir_halo([ranks, 1], [1, 1])
      if (me == 0) then
        if (which == 1) halo = weir_halo([ranks], [1])
        if (which == 2) halo = weir_halo([ranks, 1], [1, 1], periodic=[.true.])
        if (which == 3) halo%ghosts(2) = 2
        if (which == 4) halo%ghosts(1) = 3
        if (which <= 4) call weir_plan_create_halo(halo, u, comm, plan, ierror)
        if (which == 5) call weir_plan_create_halo(halo, u(1:6, :), comm, plan, ierror)
        if (which == 6) transfer = weir_transfer(WEIR_DIRECTION_SEND, u, 1, 0, indices)
        if (which == 7) &
          transfer = weir_transfer(WEIR_DIRECTION_SEND, wide(:2, :2, :2, :2, :2), 1, 0)
        if (which == 8) transfer = weir_transfer(WEIR_DIRECTION_SEND, u(1, :), 1, 0, indices)
        if (which >= 6) call weir_plan_create(transfer, comm, plan, ierror)
        call check_error(ierror, WEIR_ERR_ARGUMENT, trim(texts(which)))
      else
        call weir_plan_create_halo(halo, u, comm, plan, ierror)
        call check_error(ierror, merge(WEIR_ERR_ARGUMENT, WEIR_ERR_ABORTED, which == 4), 'rank 0')
      end if
      call weir_comm_destroy(comm)
    end do
  end subroutine
end module
