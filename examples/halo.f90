! A halo exchange in Fortran, on host arrays. Heat spreads from one cell of a periodic plate, and
! its sum must stay the same.
program halo
  use, intrinsic :: iso_fortran_env, only: real64
  use mpi_f08
  use weir
  implicit none
  integer, parameter :: nx = 6, ny = 4, steps = 50
  real(real64), asynchronous :: u(0:nx + 1, 0:ny + 1)
  real(real64) :: own, total, least
  integer :: threads, rank, ranks, grid(2), step
  type(weir_comm_t) :: comm
  type(weir_plan_t) :: plan

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, threads)
  call weir_comm_create(MPI_COMM_WORLD, comm)
  call weir_comm_rank(comm, rank)
  call weir_comm_size(comm, ranks)

  ! This rank has block mod(rank, grid(1)) along x, and block rank / grid(1) along y.
  grid = 0
  call MPI_Dims_create(ranks, 2, grid)
  call weir_plan_create_halo(weir_halo(grid, ghosts=[1, 1], periodic=[.true., .true.]), &
                             u, comm, plan)

  u = 0
  if (rank == 0) u(1, 1) = 1
  do step = 1, steps
    call weir_plan_run(plan, WEIR_NOW)
    u(1:nx, 1:ny) = (u(1:nx, 1:ny) + u(0:nx - 1, 1:ny) + u(2:nx + 1, 1:ny) &
                     + u(1:nx, 0:ny - 1) + u(1:nx, 2:ny + 1)) / 5
  end do

  own = sum(u(1:nx, 1:ny))
  least = minval(u(1:nx, 1:ny))
  call weir_allreduce(own, total, WEIR_SUM, comm, WEIR_NOW)
  print '(a, i0, a, f8.6, a, f8.6)', 'rank ', rank, ' has ', own, ' of ', total

  call weir_plan_destroy(plan)
  call weir_comm_destroy(comm)
  call MPI_Finalize()
  if (abs(total - 1) > 1d-12 .or. least <= 0) error stop 'heat was lost, or did not arrive'
end program
