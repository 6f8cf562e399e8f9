! The harness, for the Fortran cases. An array from `placed` lies on the device under test, so only
! Weir and `expect` may touch it.
module rig
  use, intrinsic :: iso_c_binding
  use weir
  implicit none

  type(weir_comm_t), protected :: world
  integer, protected :: me, ranks
  integer(c_size_t), parameter :: word = 4

  interface
    type(c_ptr) function fortran_place(values, bytes) bind(C)
      import
      integer(c_int), intent(in) :: values(*)
      integer(c_size_t), value :: bytes
    end function
    subroutine fortran_compare(at, expected, bytes, what) bind(C)
      import
      type(c_ptr), value :: at
      integer(c_int), intent(in) :: expected(*)
      integer(c_size_t), value :: bytes
      character(kind=c_char), intent(in) :: what(*)
    end subroutine
    subroutine fortran_fail(what) bind(C)
      import
      character(kind=c_char), intent(in) :: what(*)
    end subroutine
    subroutine barrier() bind(C)
    end subroutine
  end interface

contains

  subroutine fortran_begin(comm) bind(C)
    type(weir_comm_t), intent(in) :: comm
    world = comm
    call weir_comm_rank(world, me)
    call weir_comm_size(world, ranks)
  end subroutine

  pure integer function left()
    left = modulo(me - 1, ranks)
  end function

  pure integer function right()
    right = modulo(me + 1, ranks)
  end function

  ! Numbers that no other rank has.
  pure function numbers(of, count)
    integer, intent(in) :: of, count
    integer :: numbers(count), i
    numbers = [(1000 * (of + 1) + i, i=1, count)]
  end function

  function placed(values)
    integer, intent(in) :: values(:)
    integer, pointer :: placed(:)
    call c_f_pointer(fortran_place(values, word * size(values)), placed, shape(values))
  end function

  function zeros(count)
    integer, intent(in) :: count
    integer, pointer :: zeros(:)
    zeros => placed(spread(0, 1, count))
  end function

  subroutine finish(stream)
    type(weir_stream_t), intent(in) :: stream
    if (stream%handle /= WEIR_NOW%handle) call weir_stream_sync(stream)
  end subroutine

  ! Waits for the stream first.
  subroutine expect(array, values, stream, what)
    integer, pointer, intent(in) :: array(:)
    integer, intent(in) :: values(:)
    type(weir_stream_t), intent(in) :: stream
    character(*), intent(in) :: what
    call finish(stream)
    call check(size(array) == size(values), what)
    call fortran_compare(c_loc(array), values, word * size(values), what//c_null_char)
  end subroutine

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) call fortran_fail(what//c_null_char)
  end subroutine

  subroutine check_error(ierror, status, words)
    integer, intent(in) :: ierror, status
    character(*), intent(in) :: words
    character(:), allocatable :: text
    text = weir_status_string(ierror)//': '//weir_last_error()
    call check(ierror == status .and. index(text, words) > 0, 'not "'//words//'", but '//text)
  end subroutine
end module
