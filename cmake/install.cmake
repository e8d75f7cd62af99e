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
install(DIRECTORY src/vicinal DESTINATION include COMPONENT development
        FILES_MATCHING PATTERN *.hpp PATTERN transports EXCLUDE REGEX io/json.hpp EXCLUDE)
install(EXPORT vicinal NAMESPACE vicinal:: FILE vicinal-targets.cmake
        DESTINATION ${package_folder} COMPONENT development)
configure_file(cmake/vicinal-config.cmake.in package/vicinal-config.cmake @ONLY)
write_basic_package_version_file(package/vicinal-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder} COMPONENT development)
