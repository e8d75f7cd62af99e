# The two ways in which a region becomes a GPU kernel. Both fill the same skeleton.

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)

# At run time: the skeleton and what it includes, as one string for NVRTC.
set(skeleton "")
foreach(header core/base.hpp core/random.hpp ir/sink.hpp kernels/spmm/chunk.hpp
               kernels/region/arguments.hpp kernels/region/lane.cuh kernels/region/sinks.cuh
               kernels/region/skeleton.cuh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX REPLACE "#(include|pragma once)[^\n]*" "" text "${text}")
  string(APPEND skeleton "R\"skeleton(${text})skeleton\"\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/skeleton_text.inc CONTENT "@skeleton@" @ONLY)
target_include_directories(vicinal_runtime PRIVATE ${generated})

# At build time: the kernels of the built-in layers.
add_executable(vicinal_prebuild nn/prebuild.cpp)
target_link_libraries(vicinal_prebuild PRIVATE vicinal::nn fmt::fmt)
target_compile_options(vicinal_prebuild PRIVATE $<$<CONFIG:Release>:-O1>)
set(prebuilt ${generated}/prebuilt_0.cu ${generated}/prebuilt_1.cu)
add_custom_command(OUTPUT ${prebuilt} COMMAND vicinal_prebuild ${prebuilt} DEPENDS vicinal_prebuild)
# Its own target, or the library's other files would wait for the program above.
add_library(vicinal_prebuilt OBJECT ${prebuilt})
target_link_libraries(vicinal_prebuilt PRIVATE vicinal::core)
target_compile_options(vicinal_prebuilt PRIVATE -w)
set_target_properties(vicinal_prebuilt PROPERTIES UNITY_BUILD OFF)
target_sources(vicinal_runtime PRIVATE $<TARGET_OBJECTS:vicinal_prebuilt>)
