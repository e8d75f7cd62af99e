add_executable(vicinal
  aggregate.cpp convert.cpp generate.cpp info.cpp main.cpp predict.cpp progress.cpp
  saved_tuning.cpp session.cpp train.cpp wording.cpp
  bench/aggregate.cpp bench/epoch.cpp bench/exchange.cpp bench/inputs.cpp bench/overlap.cpp)
add_dependencies(vicinal transports)
target_include_directories(vicinal PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(vicinal PRIVATE VICINAL_VERSION="${PROJECT_VERSION}")
target_link_libraries(vicinal PRIVATE vicinal::gnn CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# Parsing and reports are most of the compile time, and none of the run time.
target_compile_options(vicinal PRIVATE $<$<CONFIG:Release>:-O1> $<$<CONFIG:Sanitize>:-O0>)
vicinal_precompile(vicinal nlohmann/json.hpp)
if(VICINAL_WITH_CUDA)
  target_sources(vicinal PRIVATE bench/cusparse.cpp)
  target_link_libraries(vicinal PRIVATE CUDA::cusparse)
endif()
