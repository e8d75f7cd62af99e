# The package `vicinal`, as the install component `python`.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

nanobind_add_module(_native NB_DOMAIN vicinal NB_SUPPRESS_WARNINGS
  native/arrays.cpp native/fdtd.cpp native/graph.cpp native/grid_run.cpp native/group.cpp
  native/learning.cpp native/models.cpp native/module.cpp native/parts.cpp native/profile.cpp
  native/runtime.cpp native/sampler.cpp native/scenes.cpp native/topology.cpp)
# Without XLA's header, fdtdz cannot be traced by JAX, and says so.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(jaxlib.__path__[0])"
                OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(jaxlib)
  target_include_directories(_native SYSTEM PRIVATE ${jaxlib}/include)
  # That header names members after their types, which GCC refuses in C++.
  target_compile_options(_native PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpermissive>)
endif()
target_compile_options(nanobind-static PRIVATE -w)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(_native PRIVATE VICINAL_VERSION="${PROJECT_VERSION}")
target_link_libraries(_native PRIVATE vicinal::vicinal fmt::fmt nlohmann_json::nlohmann_json)
# Another package may hold another release of CUDA's runtime, or of Vicinal itself.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
vicinal_installed_rpath(_native .)

install(TARGETS _native LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY vicinal/ DESTINATION . COMPONENT python EXCLUDE_FROM_ALL
        PATTERN __pycache__ EXCLUDE)
