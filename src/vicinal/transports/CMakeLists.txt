# The modules that comm/modules.hpp loads. Each is built if its library is found.

set(VICINAL_REQUIRE_TRANSPORTS OFF CACHE BOOL "Fail if MPI, or with CUDA NCCL or NVSHMEM, is missing")

function(vicinal_module name found source)
  if(NOT ${found})
    if(VICINAL_REQUIRE_TRANSPORTS)
      message(FATAL_ERROR "${name} was not found; run scripts/setup.sh cluster")
    endif()
    message(STATUS "${name} was not found: building without it")
    return()
  endif()
  add_library(vicinal_${name} MODULE ${source})
  set_target_properties(vicinal_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/vicinal)
  target_link_libraries(vicinal_${name} PRIVATE vicinal::comm fmt::fmt ${ARGN})
  add_dependencies(modules vicinal_${name})
  vicinal_installed_rpath(vicinal_${name} ../..)
  install(TARGETS vicinal_${name} LIBRARY DESTINATION lib/vicinal COMPONENT command)
endfunction()

add_executable(vicinal_try_transport try_transport.cpp)
set_target_properties(vicinal_try_transport PROPERTIES
  OUTPUT_NAME try-transport RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/vicinal)
target_link_libraries(vicinal_try_transport PRIVATE vicinal::comm)
add_dependencies(modules vicinal_try_transport)
vicinal_installed_rpath(vicinal_try_transport ../..)
install(TARGETS vicinal_try_transport RUNTIME DESTINATION lib/vicinal COMPONENT command)

set(MPI_CXX_SKIP_MPICXX ON)
find_program(VICINAL_MPI_COMPILER NAMES mpicxx mpic++ HINTS ENV MPI_HOME PATH_SUFFIXES bin)
if(VICINAL_MPI_COMPILER OR MPI_CXX_COMPILER)
  find_package(MPI COMPONENTS CXX)
endif()
vicinal_module(mpi MPI_CXX_FOUND mpi.cpp MPI::MPI_CXX)

if(NOT VICINAL_WITH_CUDA)
  return()
endif()

# NVIDIA's wheels put each library under nvidia/ in site-packages.
list(TRANSFORM VICINAL_WHEELS APPEND /nvidia OUTPUT_VARIABLE wheels)
set(hints $ENV{NCCL_HOME} $ENV{NVSHMEM_HOME} ${CUDAToolkit_LIBRARY_ROOT} ${wheels})
set(versioned nvshmem_${CUDAToolkit_VERSION_MAJOR} nvshmem/${CUDAToolkit_VERSION_MAJOR})

# The library that stands beside the header, so that the two are of one release.
function(find_beside variable header_folder)
  if(header_folder)
    find_library(${variable} NAMES ${ARGN} HINTS ${header_folder}/../lib PATH_SUFFIXES ${versioned})
  endif()
endfunction()

find_path(VICINAL_NCCL_INCLUDE_DIR nccl.h HINTS ${hints} PATH_SUFFIXES include nccl/include)
find_beside(VICINAL_NCCL_LIBRARY ${VICINAL_NCCL_INCLUDE_DIR} nccl libnccl.so.2)
vicinal_module(nccl VICINAL_NCCL_LIBRARY nccl.cpp ${VICINAL_NCCL_LIBRARY})
if(TARGET vicinal_nccl)
  target_include_directories(vicinal_nccl SYSTEM PRIVATE ${VICINAL_NCCL_INCLUDE_DIR})
endif()

find_path(VICINAL_NVSHMEM_INCLUDE_DIR nvshmem.h HINTS ${hints}
          PATH_SUFFIXES include nvshmem/include ${versioned})
find_beside(VICINAL_NVSHMEM_HOST ${VICINAL_NVSHMEM_INCLUDE_DIR} nvshmem_host libnvshmem_host.so.3)
find_beside(VICINAL_NVSHMEM_DEVICE ${VICINAL_NVSHMEM_INCLUDE_DIR} nvshmem_device)
vicinal_module(nvshmem VICINAL_NVSHMEM_DEVICE nvshmem.cu ${VICINAL_NVSHMEM_DEVICE} ${VICINAL_NVSHMEM_HOST})
if(TARGET vicinal_nvshmem)
  # Device code is linked ahead of time, which leaves no place for PTX. These serve their families.
  set(architectures 75-real 80-real 90-real)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
  set_target_properties(vicinal_nvshmem PROPERTIES
    CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES "${architectures}")
  target_compile_options(vicinal_nvshmem PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--threads=0>)
  target_include_directories(vicinal_nvshmem SYSTEM PRIVATE ${VICINAL_NVSHMEM_INCLUDE_DIR})
endif()
