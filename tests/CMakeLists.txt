find_package(GTest REQUIRED)
# Tests are quicker to compile than to speed up.
add_compile_options($<$<CONFIG:Release>:-O1> $<$<CONFIG:Sanitize>:-O0>)

add_executable(vicinal_tests
  support/checks.cpp support/devices.cpp support/exact.cpp support/messages.cpp support/samples.cpp
  support/workbench.cpp
  core/context_test.cpp core/half_test.cpp core/tensor_test.cpp
  io/cache_test.cpp io/formats_test.cpp io/names_test.cpp
  fuzz/seeds_test.cpp fuzz/targets.cpp
  comm/job_test.cpp comm/trials_test.cpp
  halo/exchange_test.cpp
  graph/dataset_test.cpp graph/generate_test.cpp graph/graph_test.cpp graph/partitioners_test.cpp
  kernels/aggregate_test.cpp kernels/dense_blocks_test.cpp kernels/dense_test.cpp kernels/tall_product_test.cpp
  kernels/large_test.cpp kernels/loop_nest_test.cpp kernels/precision_test.cpp
  kernels/ranks_test.cpp kernels/sampler_test.cpp kernels/topology_test.cpp
  compile/memory_plan_test.cpp compile/program_test.cpp
  runtime/attention_test.cpp runtime/regions_test.cpp
  import/compiled_model_test.cpp
  gnn/joins_test.cpp gnn/overlap_test.cpp gnn/pruning_test.cpp gnn/rater_test.cpp gnn/ranks_test.cpp
  gnn/recompute_test.cpp gnn/sampling_test.cpp gnn/trainer_test.cpp
  fdtd/emulator.cpp fdtd/kernels_test.cpp fdtd/physics_test.cpp fdtd/problems.cpp
  fdtd/refusals_test.cpp
  profile/findings_test.cpp profile/profiler_test.cpp profile/roofs_test.cpp)
if(VICINAL_WITH_CUDA)
  target_sources(vicinal_tests PRIVATE runtime/gpu_source_test.cpp)
endif()
target_include_directories(vicinal_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(vicinal_tests PRIVATE vicinal::vicinal GTest::gtest_main)
set_source_files_properties(fuzz/seeds_test.cpp PROPERTIES
  COMPILE_DEFINITIONS VICINAL_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds")
vicinal_precompile(vicinal_tests gtest/gtest.h)
add_test(NAME vicinal_tests COMMAND vicinal_tests)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_SHARED_MODULE_PREFIX "")
add_library(faulty_library MODULE comm/faulty_library.cpp)
target_link_libraries(faulty_library PRIVATE vicinal::comm)
add_dependencies(vicinal_tests faulty_library modules)
if(TARGET vicinal_mpi)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
  add_library(faulty_mpi MODULE comm/faulty_mpi.cpp)
  target_link_libraries(faulty_mpi PRIVATE MPI::MPI_CXX)
endif()

add_executable(vicinal_probe gnn/probe.cpp)
target_link_libraries(vicinal_probe PRIVATE vicinal::gnn)

foreach(name train_gcn own_layer)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/examples/cpp/${name}.cpp)
  target_link_libraries(${name} PRIVATE vicinal::vicinal)
endforeach()
if(VICINAL_WITH_CUDA)
  add_executable(three_precisions ${PROJECT_SOURCE_DIR}/examples/cpp/three_precisions.cu)
  target_link_libraries(three_precisions PRIVATE vicinal::vicinal)
endif()

# One program serves all targets. Other builds compile its entry too, so that it is linted.
if(VICINAL_FUZZ)
  add_executable(vicinal_fuzzer fuzz/fuzzer.cpp fuzz/targets.cpp)
  target_link_options(vicinal_fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(vicinal_fuzzer OBJECT fuzz/fuzzer.cpp)
endif()
target_include_directories(vicinal_fuzzer PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(vicinal_fuzzer PRIVATE vicinal::gnn vicinal::import)
