set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(life_reference reference.c)
target_link_libraries(life_reference PRIVATE life_engine)
set(reference $<TARGET_FILE:life_reference>)

weir_add_test(NAME life-reference RANKS 4 LABELS host COMMAND ${reference} cpu 60 1)
weir_add_test(NAME life-reference-threads RANKS 2 LABELS threads COMMAND ${reference} cpu 10 2)
weir_add_test(NAME life-reference-gpu RANKS 4 LABELS gpu COMMAND ${reference} gpu 100 3)

foreach(program readers fuzz)
  add_executable(life_${program} ${program}.c)
  target_link_libraries(life_${program} PRIVATE life_formats)
endforeach()
set(samples soup.rle soup.pbm glider.cells)
list(TRANSFORM samples PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/samples/)

weir_add_test(NAME life-readers LABELS host COMMAND life_readers)
weir_add_test(NAME life-fuzz LABELS host COMMAND life_fuzz 100000 ${samples})

function(add_life_test name label device)
  string(REPLACE -gpu "" script ${name})
  string(REPLACE - _ script ${script})
  weir_add_test(NAME life-${name} LABELS ${label} any-mpi
    ENV TEST_LIFE=$<TARGET_FILE:weir-life> TEST_DEVICE=${device}
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${script}.py)
endfunction()

foreach(name course errors files golly long-runs)
  add_life_test(${name} host cpu)
  add_life_test(${name}-gpu gpu gpu)
endforeach()
add_life_test(large-gpu gpu gpu)
