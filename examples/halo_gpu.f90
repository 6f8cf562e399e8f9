! A halo exchange in GPU memory, on a CUDA stream. It calls CUDA's C library, so it needs no CUDA
! Fortran: link with -lcudart. Each cell holds its place along x in the whole periodic grid.
program halo_gpu
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use weir
  implicit none

  interface
    integer(c_int) function cudaGetDeviceCount(count) bind(C, name="cudaGetDeviceCount")
      import
      integer(c_int), intent(out) :: count
    end function
    integer(c_int) function cudaSetDevice(device) bind(C, name="cudaSetDevice")
      import
      integer(c_int), value :: device
    end function
    integer(c_int) function cudaStreamCreate(stream) bind(C, name="cudaStreamCreate")
      import
      type(c_ptr), intent(out) :: stream
    end function
    integer(c_int) function cudaMalloc(memory, bytes) bind(C, name="cudaMalloc")
      import
      type(c_ptr), intent(out) :: memory
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function cudaMemcpy(to, from, bytes, kind) bind(C, name="cudaMemcpy")
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
      integer(c_int), value :: kind
    end function
  end interface

  integer, parameter :: nx = 6, ny = 4, cudaMemcpyDefault = 4
  integer(c_int), target :: u(0:nx + 1, ny)
  integer :: expected(0:nx + 1, ny), threads, rank, ranks, i
  type(c_ptr) :: on_gpu, cuda
  type(weir_comm_t) :: comm
  type(weir_stream_t) :: stream
  type(weir_plan_t) :: plan

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, threads)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call check(cudaSetDevice(chosen_gpu()))
  call check(cudaStreamCreate(cuda))
  call weir_comm_create(MPI_COMM_WORLD, comm)
  call weir_stream_from_cuda(cuda, stream)

  expected = spread([(modulo(rank * nx + i - 1, ranks * nx), i=0, nx + 1)], 2, ny)
  u = -1
  u(1:nx, :) = expected(1:nx, :)
  call check(cudaMalloc(on_gpu, c_sizeof(u)))
  call check(cudaMemcpy(on_gpu, c_loc(u), c_sizeof(u), cudaMemcpyDefault))

  call weir_plan_create_halo(weir_halo([ranks, 1], ghosts=[1, 0], periodic=[.true., .false.], &
                                       cells=[nx, ny]), c_sizeof(u(0, 1)), [on_gpu], comm, plan)
  call weir_plan_run(plan, stream)
  call weir_stream_sync(stream)

  call check(cudaMemcpy(c_loc(u), on_gpu, c_sizeof(u), cudaMemcpyDefault))
  print '(a, i0, a, i0, a, i0)', 'rank ', rank, ' has the ghosts ', u(0, 1), ' and ', u(nx + 1, 1)
  call weir_plan_destroy(plan)
  call weir_comm_destroy(comm)
  call weir_stream_destroy(stream)
  call MPI_Finalize()
  if (any(u /= expected)) error stop 'a cell is wrong'

contains

  subroutine check(error)
    integer(c_int), intent(in) :: error
    if (error == 0) return
    print '(a, i0)', 'CUDA error ', error
    error stop
  end subroutine

  ! weir-run names each rank's GPU. Under another launcher, a node's ranks take its GPUs in turn.
  integer function chosen_gpu() result(gpu)
    type(MPI_Comm) :: node
    integer :: gpus
    character(8) :: named
    call MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, node)
    call MPI_Comm_rank(node, gpu)
    call MPI_Comm_free(node)
    if (cudaGetDeviceCount(gpus) /= 0) error stop 'this example needs a GPU'
    gpu = mod(gpu, gpus)
    call get_environment_variable('WEIR_GPU', named)
    if (named /= '') read (named, *) gpu
  end function
end program
