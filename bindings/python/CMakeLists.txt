# The Python package. In a build tree it is python/weir. pip installs the component `python`.
enable_language(CXX)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/weir)
nanobind_add_module(weir_python NB_SUPPRESS_WARNINGS NOMINSIZE src/array.cpp src/collectives.cpp
  src/comm.cpp src/dot.cpp src/driver.cpp src/errors.cpp src/messages.cpp src/module.cpp
  src/plan.cpp src/reduction.cpp src/stream.cpp src/wait.cpp src/window.cpp)
target_compile_options(weir_python PRIVATE -Wall -Wextra -Wshadow $<$<BOOL:${WEIR_WERROR}>:-Werror>)
target_link_libraries(weir_python PRIVATE weir::weir Threads::Threads ${CMAKE_DL_LIBS})
# Reading nanobind's headers takes most of a file's time, so all are compiled as one.
set_target_properties(weir_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 CXX_STANDARD 17)

file(GLOB sources CONFIGURE_DEPENDS weir/*.py weir/*.pyi weir/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# A wheel cannot hold links, so the library has just the name by which it is loaded.
if(SKBUILD)
  set_property(TARGET weir PROPERTY VERSION)
  install(TARGETS weir weir_python LIBRARY DESTINATION weir COMPONENT python NAMELINK_SKIP)
endif()
