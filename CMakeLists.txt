cmake_minimum_required(VERSION 3.22)
project(vicinal VERSION 0.1.0 LANGUAGES CXX)

set(VICINAL_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO (if nvcc is found)")
option(VICINAL_TESTS "Build the tests" OFF)
option(VICINAL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(VICINAL_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/cuda.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(src/vicinal)
add_subdirectory(cli)
if(VICINAL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
