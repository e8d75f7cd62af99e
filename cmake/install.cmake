# The components `command` and `development`. python/ adds `python`, and a wheel is that with the
# command inside it.

include(CMakePackageConfigHelpers)

if(SKBUILD)
  # The wheel must not need fmt where it is installed.
  get_target_property(fmt_type fmt::fmt TYPE)
  if(fmt_type STREQUAL "SHARED_LIBRARY")
    install(FILES $<TARGET_FILE:fmt::fmt> DESTINATION lib COMPONENT python
            RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt>)
  endif()
  return()
endif()

set(package_folder lib/cmake/vicinal)
# The public headers, which docs/cpp.md describes. What they include is installed with them.
set(waiting core/cuda.hpp gnn/trainer.hpp graph/read_dataset.hpp import/compiled_model.hpp
    nn/layer.hpp profile/profiler.hpp)
set(installed "")
while(waiting)
  list(POP_FRONT waiting header)
  list(APPEND installed ${header})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES src/vicinal/${header} DESTINATION include/vicinal/${folder} COMPONENT development)
  file(STRINGS src/vicinal/${header} included REGEX "^#include \"vicinal/")
  list(TRANSFORM included REPLACE ".*\"vicinal/(.*)\".*" "\\1")
  list(APPEND waiting ${included})
  list(REMOVE_ITEM waiting ${installed})
endwhile()
install(EXPORT vicinal NAMESPACE vicinal:: FILE vicinal-targets.cmake
        DESTINATION ${package_folder} COMPONENT development)
configure_file(cmake/vicinal-config.cmake.in package/vicinal-config.cmake @ONLY)
write_basic_package_version_file(package/vicinal-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder} COMPONENT development)
