# Names such as comm.h and libmp.so belong to other packages too, so these are installed under a
# prefix of their own in lib/. Old makefiles take it for theirs, and look in its include/ and lib/.
set(prefix weir/gdasync)
set(headers ${CMAKE_INSTALL_LIBDIR}/${prefix}/include)

# Tests link these objects with Weir's own, to run them on the simulated GPU.
function(mp_add_objects name)
  add_library(${name}_objects OBJECT ${ARGN})
  target_include_directories(${name}_objects
    PUBLIC include ${PROJECT_SOURCE_DIR}/include PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name}_objects PUBLIC MPI::MPI_C)
endfunction()

function(mp_add_library name)
  mp_add_objects(${name} ${ARGN})
  weir_add_library(weir_${name} NAME ${name} EXPORTS exports/${name}.map SUBFOLDER ${prefix}/lib)
  target_include_directories(weir_${name} PUBLIC $<INSTALL_INTERFACE:${headers}>
    "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/include>")
  target_link_libraries(weir_${name}
    PRIVATE ${name}_objects mp_common_objects weir::weir ${CMAKE_DL_LIBS})
endfunction()

mp_add_objects(mp_common common.c words.c)
mp_add_library(mp desc_queue.c descriptors.c handles.c process.c queue.c requests.c setup.c steps.c
  stream.c vector.c)
# A program that names only libmp finds the MPI's MPI_Finalize before libweir's.
target_sources(weir_mp PRIVATE ${PROJECT_SOURCE_DIR}/src/ext/finalize.c)
target_include_directories(weir_mp PRIVATE ${PROJECT_SOURCE_DIR}/src)
mp_add_library(mpcomm comm.c comm_switches.c)
mp_add_library(gdsync gdsync.c)
target_link_libraries(weir_mpcomm PUBLIC weir_mp)

# The headers for kernels include Weir's.
file(RELATIVE_PATH weirs_headers
  ${CMAKE_INSTALL_FULL_LIBDIR}/${prefix}/include ${CMAKE_INSTALL_FULL_INCLUDEDIR}/weir)
file(CREATE_LINK ${weirs_headers} ${CMAKE_CURRENT_BINARY_DIR}/weir SYMBOLIC)
install(DIRECTORY include/ DESTINATION ${headers})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weir DESTINATION ${headers})

# Old makefiles name -lgdrapi, and call nothing in it. An empty linker script satisfies them, and
# leaves no trace in the program that could shadow a real GDRCopy.
set(stubs ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stubs)
file(WRITE ${stubs}/libgdrapi.so "/* Weir's libgdsync needs no GDRCopy. */\n")
install(DIRECTORY ${stubs} DESTINATION ${CMAKE_INSTALL_LIBDIR}/${prefix}/lib)
