! Each call with a buffer, in both of its forms, on the memory of the device under test.
module each_mode
  use, intrinsic :: iso_c_binding
  use rig
  implicit none
  integer, parameter :: n = 12

contains

  subroutine fortran_messages(stream) bind(C)
    type(weir_stream_t), intent(in) :: stream
    integer, pointer :: out(:), in(:)
    type(weir_request_t) :: requests(2)
    type(weir_envelope_t), asynchronous :: envelopes(2)
    type(weir_region_t) :: regions(2)
    out => placed(numbers(me, n))
    in => zeros(n)
    call weir_register(out, world, regions(1))
    call weir_register(c_loc(in), n * word, world, regions(2))

    call weir_irecv(in, WEIR_ANY_SOURCE, WEIR_ANY_TAG, world, stream, requests(1))
    call weir_isend(c_loc(out), 5 * word, right(), 7, world, stream, requests(2))
    call weir_wait(requests, stream, envelopes)
    call expect(in, [numbers(left(), 5), spread(0, 1, n - 5)], stream, 'isend of a pointer')
    call check(all(requests%handle == 0), 'requests are cleared')
    call check(envelopes(1)%source == left() .and. envelopes(1)%tag == 7 &
               .and. envelopes(1)%length == 5 * word, 'the envelope of an irecv')
    call barrier()

    call weir_irecv(c_loc(in), n * word, left(), 0, world, stream, requests(1))
    call weir_send(out, right(), 0, world, stream)
    call weir_wait(requests(1), stream)
    call expect(in, numbers(left(), n), stream, 'send of an array')

    in => zeros(n)
    call weir_isend(out(3:4), right(), 1, world, stream, requests(1))
    call weir_recv(c_loc(in), 2 * word, left(), 1, world, stream)
    call weir_wait(requests(1), stream)
    if (me == 0) call weir_send(c_loc(out), word, 1, 2, world, stream)
    call weir_recv(in(3), merge(0, WEIR_PROC_NULL, me == 1), 2, world, stream, envelopes(1))
    call expect(in, [1000 * (left() + 1) + [3, 4], merge(1001, 0, me == 1), spread(0, 1, n - 3)], &
                stream, 'a section and a scalar')
    call check(envelopes(1)%length == merge(4, 0, me == 1), 'the envelope of a recv')

    call barrier()
    call weir_deregister(regions(1))
    call weir_deregister(regions(2))
    call check(all(regions%handle == 0), 'regions are cleared')
    call barrier()
  end subroutine

  subroutine fortran_transfers(stream) bind(C)
    type(weir_stream_t), intent(in) :: stream
    integer, pointer :: out(:), in(:), a(:, :, :, :, :), b(:, :)
    integer :: sent(2, 3, 2, 2, 2), expected(4, 12)
    integer, target :: indices(3)
    type(weir_transfer_t) :: by_hand
    type(weir_plan_t) :: plan
    out => placed(numbers(me, 48))
    in => zeros(48)
    call c_f_pointer(c_loc(out), a, shape(sent))
    call c_f_pointer(c_loc(in), b, shape(expected))
    indices = [48, 1, 5]
    by_hand = weir_transfer_t(direction=WEIR_DIRECTION_RECV, peer=left(), tag=2, dimensions=2, &
                              buf=c_loc(b(3, 1)), element_bytes=word, counts=[2, 3, 0, 0], &
                              strides=[word, 4 * word, 0 * word, 0 * word])
    call weir_plan_create([weir_transfer(WEIR_DIRECTION_SEND, a(2, 3:1:-1, :, :, :), right(), 3), &
                           weir_transfer(WEIR_DIRECTION_RECV, in(2::2), WEIR_PROC_NULL, 3), &
                           weir_transfer(WEIR_DIRECTION_RECV, b(1:2, :), left(), 3), &
                           weir_transfer(WEIR_DIRECTION_SEND, out, right(), 1, indices), &
                           weir_transfer(WEIR_DIRECTION_RECV, b(4, 10:12), left(), 1), &
                           weir_transfer(WEIR_DIRECTION_SEND, out(7:12), right(), 2), by_hand], &
                          world, plan)
    call weir_plan_set_name(plan, 'sections')
    call weir_plan_start(plan, stream)
    call weir_plan_wait(plan, stream)

    sent = reshape(numbers(left(), 48), shape(sent))
    expected = 0
    expected(1:2, :) = reshape(sent(2, 3:1:-1, :, :, :), [2, 12])
    expected(4, 10:12) = 1000 * (left() + 1) + indices
    expected(3:4, 1:3) = reshape(sent(:, :, 2, 1, 1), [2, 3])
    call expect(in, pack(expected, .true.), stream, 'sections and a list')
    call weir_plan_destroy(plan)
    call check(plan%handle == 0, 'the plan is cleared')
  end subroutine

  ! A block of 3 x 4 x 2 cells, of which each holds its place in the whole grid. The axes differ in
  ! ghosts and in wrapping, and the first has a cell of padding.
  function block_of(grid, has_ghosts) result(flat)
    integer, intent(in) :: grid(3)
    logical, intent(in) :: has_ghosts
    integer, parameter :: cells(3) = [3, 4, 2]
    integer :: flat(6 * 8 * 2), u(0:5, -1:6, 2), at(3), i, j, k
    u = -1
    do k = 1, 2
      do j = -1, 6
        do i = 0, 4
          at = [mod(me, grid(1)), me / grid(1), 0] * cells + [i, j, k] - 1
          at(1) = modulo(at(1), grid(1) * cells(1))
          if (at(2) < 0 .or. at(2) >= grid(2) * cells(2)) cycle
          if (has_ghosts .or. all([i, j, k] >= 1 .and. [i, j, k] <= cells)) &
            u(i, j, k) = dot_product(at, [1, 100, 10000])
        end do
      end do
    end do
    flat = pack(u, .true.)
  end function

  subroutine fortran_halos(stream) bind(C)
    type(weir_stream_t), intent(in) :: stream
    integer, pointer :: u(:), v(:), shaped(:, :, :)
    integer :: grid(3), across
    type(weir_halo_t) :: halo
    type(weir_plan_t) :: plan, reverse
    do across = 1, ranks
      if (mod(ranks, across) /= 0) cycle
      grid = [across, ranks / across, 1]
      halo = weir_halo(grid, [1, 2, 0], [.true., .false., .false.], corners=.true., cells=[3, 0, 0])
      u => placed(block_of(grid, .false.))
      call c_f_pointer(c_loc(u), shaped, [6, 8, 2])
      call weir_plan_create_halo(halo, shaped, world, plan)
      call weir_plan_run(plan, stream)
      call expect(u, block_of(grid, .true.), stream, 'the halo of an array')
      call weir_plan_destroy(plan)

      halo%cells(:3) = [3, 4, 2]
      halo%allocated(1) = 6
      u => placed(block_of(grid, .false.))
      v => placed(2 * block_of(grid, .false.))
      call weir_plan_create_halo(halo, word, [c_loc(u), c_loc(v)], world, plan)
      call weir_plan_run(plan, stream)
      call expect(u, block_of(grid, .true.), stream, 'the first field')
      call expect(v, 2 * block_of(grid, .true.), stream, 'the second field')
      u => placed(3 * block_of(grid, .false.))
      call weir_plan_bind(plan, [c_loc(u), c_loc(v)])
      call weir_plan_run(plan, stream)
      call expect(u, 3 * block_of(grid, .true.), stream, 'a field that is bound')
      call weir_plan_reverse(plan, WEIR_I32, WEIR_BOR, reverse)
      call weir_plan_run(reverse, stream)
      call expect(u, 3 * block_of(grid, .true.), stream, 'cells that meet their own copies')
      call weir_plan_destroy(reverse)
      call weir_plan_destroy(plan)
    end do
  end subroutine

  ! The window has a 64-bit word for signals, and then a pair of numbers for each of five puts.
  subroutine fortran_windows(stream) bind(C)
    type(weir_stream_t), intent(in) :: stream
    integer, pointer :: out(:), base(:), got(:)
    integer(c_size_t), parameter :: flag = 0, pair = 2 * word
    type(weir_window_t) :: window
    out => placed(numbers(me, 10))
    base => zeros(12)
    got => zeros(4)
    call weir_window_create(base, world, window)
    call weir_put(out(1:2), right(), pair, window, stream)
    call weir_put(c_loc(out(3)), pair, right(), 2 * pair, window, stream)
    call weir_put_signal(out(5:6), right(), 3 * pair, flag, 1_c_int64_t, window, stream)
    call weir_put_signal(c_loc(out(7)), pair, right(), 4 * pair, flag, -1_c_int64_t, window, stream)
    call weir_atomic_add(3_c_int64_t, right(), flag, window, stream)
    call weir_wait_value(flag, WEIR_GEQ, 2_c_int64_t, window, stream)
    call weir_window_batch( &
      [weir_access_t(kind=WEIR_ACCESS_PUT, peer=right(), offset=5 * pair, bytes=pair, &
                     buf=c_loc(out(9))), &
       weir_access_t(kind=WEIR_ACCESS_SIGNAL, peer=right(), offset=flag, bytes=pair, value=3), &
       weir_access_t(kind=WEIR_ACCESS_WAIT, offset=flag, bytes=pair, value=3, compare=WEIR_EQ)], &
      window, stream)
    call expect(base, [3, 0, numbers(left(), 10)], stream, 'puts')
    call weir_window_destroy(window)

    call weir_window_create(c_loc(out), 10 * word, world, window)
    call weir_get(got(1:2), right(), 0 * pair, window, stream)
    call weir_get(c_loc(got(3)), pair, right(), pair, window, stream)
    call expect(got, numbers(right(), 4), stream, 'gets')
    call weir_window_destroy(window)
    call check(window%handle == 0, 'the window is cleared')
  end subroutine

  subroutine fortran_collectives(stream) bind(C)
    type(weir_stream_t), intent(in) :: stream
    call weir_barrier(world, stream)
    call with_a_root(stream, .true.)
    call with_a_root(stream, .false.)
    call among_all(stream, .true.)
    call among_all(stream, .false.)
  end subroutine

  subroutine with_a_root(stream, as_arrays)
    type(weir_stream_t), intent(in) :: stream
    logical, intent(in) :: as_arrays
    integer, pointer :: own(:), every(:), copy(:), back(:)
    integer :: r
    own => placed(numbers(me, 2))
    copy => placed(numbers(me, 2))
    back => zeros(2)
    every => null() ! which makes it an absent argument
    if (me == 1) every => zeros(2 * ranks)
    if (as_arrays) then
      call weir_broadcast(copy, 1, world, stream)
      call weir_gather(own, every, 1, world, stream)
      call weir_scatter(every, back, 1, world, stream)
    else
      call weir_broadcast(c_loc(copy), 2 * word, 1, world, stream)
      call weir_gather(c_loc(own), address(every), 2 * word, 1, world, stream)
      call weir_scatter(address(every), c_loc(back), 2 * word, 1, world, stream)
    end if
    call expect(copy, numbers(1, 2), stream, 'broadcast')
    if (me == 1) call expect(every, [(numbers(r, 2), r=0, ranks - 1)], stream, 'gather')
    call expect(back, numbers(me, 2), stream, 'scatter')
  end subroutine

  type(c_ptr) function address(array)
    integer, pointer, intent(in) :: array(:)
    address = c_null_ptr
    if (associated(array)) address = c_loc(array)
  end function

  ! In the uneven calls rank r gives r numbers, and each block has room for `ranks`.
  subroutine among_all(stream, as_arrays)
    type(weir_stream_t), intent(in) :: stream
    logical, intent(in) :: as_arrays
    integer, pointer :: out(:), gathered(:), swapped(:), uneven(:), swapped_uneven(:)
    integer :: counts(ranks), offsets(ranks), own_counts(ranks), r, i
    out => placed(numbers(me, ranks * ranks))
    gathered => zeros(2 * ranks)
    swapped => zeros(ranks)
    uneven => zeros(ranks * ranks)
    swapped_uneven => zeros(ranks * ranks)
    counts = [(r, r=0, ranks - 1)]
    offsets = ranks * counts
    own_counts = me
    if (as_arrays) then
      call weir_allgather(out(1:2), gathered, world, stream)
      call weir_alltoall(out(1:ranks), swapped, world, stream)
      call weir_allgatherv(out, uneven, counts, offsets, world, stream)
      call weir_alltoallv(out, own_counts, offsets, swapped_uneven, counts, offsets, world, stream)
    else
      call weir_allgather(c_loc(out), c_loc(gathered), 2 * word, world, stream)
      call weir_alltoall(c_loc(out), c_loc(swapped), word, world, stream)
      call weir_allgatherv(c_loc(out), c_loc(uneven), word * counts, word * offsets, world, stream)
      call weir_alltoallv(c_loc(out), word * own_counts, word * offsets, c_loc(swapped_uneven), &
                          word * counts, word * offsets, world, stream)
    end if
    call expect(gathered, [(numbers(r, 2), r=0, ranks - 1)], stream, 'allgather')
    call expect(swapped, 1000 * (counts + 1) + me + 1, stream, 'alltoall')
    call expect(uneven, [(numbers(r, r), (0, i=r + 1, ranks), r=0, ranks - 1)], &
                stream, 'allgatherv')
    call expect(swapped_uneven, &
                [(numbers(r, r) + me * ranks, (0, i=r + 1, ranks), r=0, ranks - 1)], &
                stream, 'alltoallv')
  end subroutine

  subroutine fortran_reductions(stream) bind(C)
    type(weir_stream_t), intent(in) :: stream
    integer, pointer :: out(:), in(:)
    integer :: most(ranks), i
    out => placed(numbers(me, ranks))
    in => zeros(6)
    most = numbers(ranks - 1, ranks)
    call weir_reduce(out(1), in(1), WEIR_MAX, 1, world, stream)
    call weir_reduce(c_loc(out), c_loc(in(2)), 1_c_size_t, WEIR_I32, WEIR_MIN, 0, world, stream)
    call weir_reduce_scatter(out, in(3), WEIR_MAX, world, stream)
    call weir_reduce_scatter(c_loc(out), c_loc(in(4)), 1_c_size_t, WEIR_I32, WEIR_MIN, &
                             world, stream)
    call weir_allreduce(c_loc(out), c_loc(in(5)), 2_c_size_t, WEIR_I32, WEIR_MAX, world, stream)
    call expect(in, [merge(most(1), 0, me == 1), merge(1001, 0, me == 0), most(me + 1), 1001 + me, &
                     most(1:2)], stream, 'reductions')
    call weir_allreduce(out, out, WEIR_SUM, world, stream)
    call expect(out, [(500 * ranks * (ranks + 1) + ranks * i, i=1, ranks)], stream, 'in place')
  end subroutine

  ! Rank r has r + 1 numbers. Only the root has the large array, and in the array form the counts.
  subroutine fortran_uneven_with_a_root(stream) bind(C)
    type(weir_stream_t), intent(in) :: stream
    integer, pointer :: own(:), every(:), back(:)
    integer, allocatable :: counts(:), offsets(:)
    integer(c_size_t) :: bytes(ranks), starts(ranks)
    integer :: form, r
    bytes = word * [(r + 1, r=0, ranks - 1)]
    starts = word * [(r * (r + 1) / 2, r=0, ranks - 1)]
    if (me == 1) counts = int(bytes / word)
    if (me == 1) offsets = int(starts / word)
    own => placed(numbers(me, me + 1))
    do form = 1, 2
      back => zeros(me + 1)
      every => null()
      if (me == 1) every => zeros(sum(counts))
      if (form == 1) then
        call weir_gatherv(own, every, counts, offsets, 1, world, stream)
        call weir_scatterv(every, counts, offsets, back, 1, world, stream)
      else
        call weir_gatherv(c_loc(own), bytes(me + 1), address(every), bytes, starts, 1, world, &
                          stream)
        call weir_scatterv(address(every), bytes, starts, c_loc(back), bytes(me + 1), 1, world, &
                           stream)
      end if
      if (me == 1) call expect(every, [(numbers(r, r + 1), r=0, ranks - 1)], stream, 'gatherv')
      call expect(back, numbers(me, me + 1), stream, 'scatterv')
    end do
  end subroutine

  subroutine fortran_scans_and_locations(stream) bind(C)
    type(weir_stream_t), intent(in) :: stream
    integer, pointer :: out(:), in(:)
    out => placed([2, -me])
    in => zeros(6)
    call weir_scan(out(1), in(1), WEIR_SUM, world, stream)
    call weir_exscan(out(1), in(2), WEIR_SUM, world, stream)
    call weir_scan(c_loc(out), c_loc(in(3)), 1_c_size_t, WEIR_I32, WEIR_PROD, world, stream)
    call weir_exscan(c_loc(out), c_loc(in(4)), 1_c_size_t, WEIR_I32, WEIR_MAX, world, stream)
    call weir_allreduce(c_loc(out), c_loc(in(5)), 1_c_size_t, WEIR_I32_I32, WEIR_MAXLOC, world, &
                        stream)
    call expect(in, [2 * me + 2, 2 * me, 2**(me + 1), min(2 * me, 2), 2, 1 - ranks], stream, &
                'scans and locations')
  end subroutine

  ! Added from left to right, the first column would come to 0.
  subroutine fortran_dot_products(stream) bind(C)
    type(weir_stream_t), intent(in) :: stream
    real(c_double), parameter :: values(6) = [1d30, 1d0, -1d30, 2d0, 3d0, 2d0]
    real(c_double), pointer :: x(:, :), results(:)
    real(c_float), pointer :: narrow(:)
    integer, pointer :: words(:)
    words => placed(transfer(values, [0]))
    call c_f_pointer(c_loc(words), x, [3, 2])
    words => placed(transfer([1.5, 2.0], [0]))
    call c_f_pointer(c_loc(words), narrow, [2])
    words => zeros(20)
    call c_f_pointer(c_loc(words), results, [10])
    call weir_dot(x(:, 1), x(:, 2), results(1), world, stream)
    call weir_dot(narrow, result=results(2), comm=world, stream=stream)
    call weir_dot(c_loc(x), c_null_ptr, 3_c_size_t, WEIR_F64, c_loc(results(3)), world, stream)
    call weir_dots(x, x(:, 2), results(4:5), world, stream)
    call weir_dots(x, results=results(6:7), comm=world, stream=stream)
    call weir_dots(x(2:2, 1:1), x(2:2, 2:2), results(8:8), world, stream)
    call weir_dots(2_c_size_t, [c_loc(x), c_loc(x(1, 2))], [c_null_ptr, c_loc(x(1, 2))], &
                   3_c_size_t, WEIR_F64, c_loc(results(9)), world, stream)
    call expect(words, transfer(ranks * [3d0, 3.5d0, 1d0, 3d0, 17d0, 1d0, 7d0, 3d0, 1d0, 17d0], &
                                [0]), stream, 'dot products')
  end subroutine

  subroutine fortran_cuda_streams(cuda) bind(C)
    type(c_ptr), value :: cuda
    type(weir_stream_t) :: streams(2)
    type(c_ptr) :: memory
    integer, pointer :: out(:), shared(:)
    integer :: i
    call weir_stream_from_cuda(cuda, streams(1))
    call weir_stream_from_cuda(transfer(cuda, 0_c_intptr_t), streams(2))
    call weir_shared_allocate(2 * word, streams(1), memory)
    call c_f_pointer(memory, shared, [2])
    out => placed(numbers(me, 2))
    do i = 1, 2
      call weir_allreduce(out(i), shared(i), WEIR_MIN, world, streams(i))
      call weir_stream_sync(streams(i))
      call weir_stream_destroy(streams(i))
    end do
    call check(all(shared == numbers(0, 2)), 'shared memory has the results')
    call weir_shared_free(memory)
  end subroutine
end module
