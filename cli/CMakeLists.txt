# Parsing and reports are most of the compile time, and none of the run time.
add_compile_options($<$<CONFIG:Release>:-O1> $<$<CONFIG:Sanitize>:-O0>)

if(NOT VICINAL_COMMAND)
  return()
endif()

add_executable(vicinal
  aggregate.cpp command_line.cpp convert.cpp doctor.cpp fdtd.cpp generate.cpp info.cpp main.cpp options_file.cpp outputs.cpp
  predict.cpp roofline.cpp run.cpp signals.cpp train.cpp
  bench/aggregate.cpp bench/command_line.cpp bench/epoch.cpp bench/exchange.cpp
  bench/fdtd.cpp bench/grids.cpp bench/inputs.cpp bench/lone_rank.cpp bench/overlap.cpp bench/projection.cpp
  bench/sum_errors.cpp)
add_dependencies(vicinal modules)
target_include_directories(vicinal PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(vicinal PRIVATE VICINAL_VERSION="${PROJECT_VERSION}")
target_link_libraries(vicinal PRIVATE vicinal::vicinal fmt::fmt nlohmann_json::nlohmann_json CLI11::CLI11)
if(VICINAL_WITH_CUDA)
  target_sources(vicinal PRIVATE bench/cusparse.cpp)
endif()
vicinal_installed_rpath(vicinal ..)
install(TARGETS vicinal RUNTIME DESTINATION bin COMPONENT command)
