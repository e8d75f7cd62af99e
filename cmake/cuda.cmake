# Sets VICINAL_WITH_CUDA, and enables the language if it is on.

set(VICINAL_WITH_CUDA OFF)
if(NOT VICINAL_CUDA)
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(VICINAL_NVCC nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin PATHS /usr/local/cuda)
  if(VICINAL_NVCC)
    execute_process(COMMAND ${VICINAL_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
    string(REGEX MATCH "release ([0-9]+)" nvcc_release "${nvcc_banner}")
  endif()
  if(VICINAL_NVCC AND CMAKE_MATCH_1 GREATER_EQUAL 12)
    set(CMAKE_CUDA_COMPILER ${VICINAL_NVCC} CACHE FILEPATH "The CUDA compiler")
  elseif(VICINAL_CUDA STREQUAL "AUTO")
    message(STATUS "No nvcc of CUDA 12 or later was found: building for the CPU only")
    return()
  else()
    message(FATAL_ERROR "VICINAL_CUDA is on, but no nvcc of CUDA 12 or later was found; "
                        "put it on PATH or set CUDACXX")
  endif()
endif()

# This machine's GPUs, or without any Hopper; and PTX that every GPU from Turing on can compile.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(
    COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE capabilities RESULT_VARIABLE failed ERROR_QUIET TIMEOUT 30)
  string(REPLACE "." "" capabilities "${capabilities}")
  string(REGEX MATCHALL "[0-9]+" architectures "${capabilities}")
  if(failed OR NOT architectures)
    set(architectures 90)
  endif()
  list(REMOVE_DUPLICATES architectures)
  list(TRANSFORM architectures APPEND -real)
  set(CMAKE_CUDA_ARCHITECTURES "75-virtual;${architectures}" CACHE STRING "GPUs to compile for")
endif()

enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # which does not know that nvcc has C++20
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
find_package(CUDAToolkit 12 REQUIRED)
set(VICINAL_WITH_CUDA ON)

# CUPTI has this header from CUDA 12.6 on. Some installers put it among the toolkit's extras.
set(extras ${CUDAToolkit_BIN_DIR}/../extras/CUPTI)
find_path(VICINAL_CUPTI_INCLUDE_DIR cupti_range_profiler.h
          PATHS ${CUDAToolkit_INCLUDE_DIRS} ${extras}/include NO_DEFAULT_PATH)

# Where pip puts NVIDIA's wheels: those of a wheel's build, or else those in .venv.
if(SKBUILD)
  set(python ${Python_EXECUTABLE})
endif()
find_program(python python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin NO_CACHE)
if(python)
  execute_process(COMMAND ${python} -c "import sys; print(';'.join(filter(None, sys.path)))"
                  OUTPUT_VARIABLE VICINAL_WHEELS OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

# cuDNN 9 is optional, and speeds up exported models alone.
find_path(VICINAL_CUDNN_INCLUDE_DIR cudnn_graph.h
          HINTS ENV CUDNN_HOME ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
find_path(VICINAL_CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h
          PATHS ${VICINAL_WHEELS} PATH_SUFFIXES include NO_DEFAULT_PATH)
if(VICINAL_CUDNN_INCLUDE_DIR AND VICINAL_CUDNN_FRONTEND_INCLUDE_DIR)
  set(VICINAL_WITH_CUDNN ON)
elseif(VICINAL_CUDNN_INCLUDE_DIR)
  message(WARNING "cuDNN is left out, since nvidia-cudnn-frontend is missing: see docs/install.md")
endif()

# Of the libraries that are opened at their first call.
file(GLOB VICINAL_CUDA_FOLDERS ${extras}/lib64)
if(DEFINED ENV{CUDNN_HOME})
  list(APPEND VICINAL_CUDA_FOLDERS $ENV{CUDNN_HOME}/lib)
endif()
list(PREPEND VICINAL_CUDA_FOLDERS ${CUDAToolkit_LIBRARY_DIR})
list(APPEND CMAKE_BUILD_RPATH ${VICINAL_CUDA_FOLDERS})
