# Parsing and reports are most of the compile time, and none of the run time.
add_compile_options($<$<CONFIG:Release>:-O1> $<$<CONFIG:Sanitize>:-O0>)

# What the Python package shares with the command.
add_library(vicinal_commands STATIC
  epochs.cpp outputs.cpp predict.cpp profile.cpp progress.cpp run_folder.cpp saved_tuning.cpp
  session.cpp signals.cpp train.cpp wording.cpp)
target_include_directories(vicinal_commands PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(vicinal_commands PUBLIC VICINAL_VERSION="${PROJECT_VERSION}")
target_link_libraries(vicinal_commands PUBLIC vicinal::vicinal fmt::fmt nlohmann_json::nlohmann_json)
vicinal_precompile(vicinal_commands nlohmann/json.hpp)

if(NOT VICINAL_COMMAND)
  return()
endif()

add_executable(vicinal
  aggregate.cpp command_line.cpp convert.cpp fdtd.cpp generate.cpp info.cpp main.cpp roofline.cpp
  run.cpp bench/aggregate.cpp bench/command_line.cpp bench/epoch.cpp bench/exchange.cpp
  bench/fdtd.cpp bench/grids.cpp bench/inputs.cpp bench/overlap.cpp bench/projection.cpp
  bench/sum_errors.cpp)
add_dependencies(vicinal transports)
target_link_libraries(vicinal PRIVATE vicinal_commands CLI11::CLI11)
# The precompiled headers were made for a library.
set_target_properties(vicinal PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(vicinal PRIVATE -fPIC)
target_precompile_headers(vicinal REUSE_FROM vicinal_commands)
if(VICINAL_WITH_CUDA)
  target_sources(vicinal PRIVATE bench/cusparse.cpp)
endif()
vicinal_installed_rpath(vicinal ..)
install(TARGETS vicinal RUNTIME DESTINATION bin COMPONENT command)
