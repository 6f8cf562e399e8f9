find_package(PNG REQUIRED)

# The readers need neither MPI nor a device, so they can be fuzzed alone.
add_library(life_formats STATIC
  base/bits.c base/error.c
  formats/cells_read.c formats/pattern.c formats/pbm_read.c formats/rle_read.c formats/rule.c
  formats/text.c)
target_include_directories(life_formats PUBLIC .)

add_library(life_engine STATIC
  base/team.c
  device/cpu.c device/cpu_kernel.c device/device.c device/host_memory.c
  engine/band.c engine/evolve.c engine/ghosts.c engine/rows.c
  start/course.c start/soup.c)
target_link_libraries(life_engine PUBLIC life_formats tools_mpi m)

function(life_add_cpu_kernel name)
  add_library(life_cpu_${name} OBJECT device/cpu_advance.c)
  target_include_directories(life_cpu_${name} PRIVATE .)
  target_compile_definitions(life_cpu_${name} PRIVATE CPU_ADVANCE=cpu_advance_${name})
  target_compile_options(life_cpu_${name} PRIVATE ${ARGN})
  target_sources(life_engine PRIVATE $<TARGET_OBJECTS:life_cpu_${name}>)
endfunction()

life_add_cpu_kernel(portable)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  life_add_cpu_kernel(avx2 -mavx2)
  life_add_cpu_kernel(avx512 -mavx512f)
endif()

if(WEIR_HAVE_CUDA)
  target_sources(life_engine PRIVATE device/gpu.c device/gpu_advance.cu device/gpu_rows.cu)
  target_compile_features(life_engine PRIVATE cuda_std_17)
  target_link_libraries(life_engine PUBLIC CUDA::cudart_static)
else()
  target_sources(life_engine PRIVATE device/gpu_absent.c)
endif()

add_executable(weir-life
  main.c options.c progress.c results.c run.c
  start/start.c
  output/checkpoint.c output/draft.c output/listing.c output/picture.c output/rle_write.c
  output/stats.c)
target_link_libraries(weir-life PRIVATE life_engine PNG::PNG)

add_executable(life-scaling bench/scaling.c)
target_link_libraries(life-scaling PRIVATE life_engine)

install(TARGETS weir-life)
install(DIRECTORY patterns DESTINATION ${CMAKE_INSTALL_DATADIR}/weir)
