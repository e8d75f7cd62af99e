# The extension op that carries a model into OpenVINO. It serves only the release that it is built
# with, which its file names.

execute_process(
  COMMAND ${python} -c "import importlib.util; print(importlib.util.find_spec('openvino').origin)"
  OUTPUT_VARIABLE origin OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
cmake_path(GET origin PARENT_PATH wheel)
find_package(OpenVINO QUIET COMPONENTS Runtime HINTS ${wheel}/cmake)
if(NOT OpenVINO_FOUND)
  message(STATUS "OpenVINO was not found, so its extension is left out")
  return()
endif()

add_library(vicinal_openvino MODULE subgraph.cpp)
set_target_properties(vicinal_openvino PROPERTIES
  PREFIX "" OUTPUT_NAME openvino-${OpenVINO_VERSION}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/vicinal CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(vicinal_openvino PRIVATE IMPLEMENT_OPENVINO_EXTENSION_API)
target_compile_options(vicinal_openvino PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(vicinal_openvino PRIVATE vicinal::import fmt::fmt openvino::runtime)
# As for ONNX Runtime's provider.
target_link_options(vicinal_openvino PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
vicinal_installed_rpath(vicinal_openvino ../..)
install(TARGETS vicinal_openvino LIBRARY DESTINATION lib/vicinal COMPONENT command)
