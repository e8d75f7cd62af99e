# cmake -S examples/cpp -B example -DCMAKE_PREFIX_PATH=WHERE_VICINAL_IS_INSTALLED
cmake_minimum_required(VERSION 3.22)
project(vicinal_examples LANGUAGES CXX)

find_package(vicinal REQUIRED)
foreach(name train_gcn own_layer)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE vicinal::vicinal)
endforeach()

# Vicinal's package looks for the toolkit if it was built with CUDA.
if(CUDAToolkit_FOUND)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  enable_language(CUDA)
  # CMake before 3.25.2 does not know that nvcc has C++20.
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  add_executable(three_precisions three_precisions.cu)
  target_link_libraries(three_precisions PRIVATE vicinal::vicinal)
endif()
