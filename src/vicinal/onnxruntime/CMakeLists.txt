# The plugin execution provider. It needs only ONNX Runtime's headers: the runtime that loads it
# hands it the functions.

find_path(VICINAL_ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
  HINTS $ENV{ONNXRUNTIME_HOME} ${PROJECT_SOURCE_DIR}/.venv/onnxruntime $ENV{CONDA_PREFIX}
  PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session)
if(NOT VICINAL_ONNXRUNTIME_INCLUDE_DIR)
  message(STATUS "ONNX Runtime's headers were not found, so its provider is left out")
  return()
endif()

add_library(vicinal_onnxruntime MODULE factory.cpp graph.cpp kernel.cpp memory.cpp provider.cpp)
set_target_properties(vicinal_onnxruntime PROPERTIES
  PREFIX "" OUTPUT_NAME onnxruntime LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/vicinal
  CXX_VISIBILITY_PRESET hidden)
target_include_directories(vicinal_onnxruntime SYSTEM PRIVATE ${VICINAL_ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(vicinal_onnxruntime
  PRIVATE ORT_API_MANUAL_INIT VICINAL_VERSION="${PROJECT_VERSION}")
target_compile_options(vicinal_onnxruntime PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(vicinal_onnxruntime PRIVATE vicinal::import fmt::fmt)
# The process may hold another release of CUDA's runtime, or Vicinal's package. And OpenMP's threads
# outlive the runtime's use of it, so it is never unloaded.
target_link_options(vicinal_onnxruntime PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
vicinal_installed_rpath(vicinal_onnxruntime ../..)
install(TARGETS vicinal_onnxruntime LIBRARY DESTINATION lib/vicinal COMPONENT command)
