# The module that kernels/dnn/dnn.hpp describes. oneDNN comes from Intel's wheels, which put it into
# the environment's own lib, or from a prefix that has it, such as conda-forge's.

find_path(VICINAL_ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl_common.hpp # which release 2 lacks
  HINTS ${VICINAL_PYTHON_PREFIXES} ${PROJECT_SOURCE_DIR}/.venv PATH_SUFFIXES include)
find_library(VICINAL_ONEDNN_LIBRARY dnnl HINTS ${VICINAL_ONEDNN_INCLUDE_DIR}/../lib)
if(NOT (VICINAL_ONEDNN_INCLUDE_DIR AND VICINAL_ONEDNN_LIBRARY))
  message(WARNING "oneDNN 3 was not found, so exported models will be slower on the CPU")
  return()
endif()

add_library(vicinal_onednn MODULE attention.cpp primitives.cpp tiles.cpp)
set_target_properties(vicinal_onednn PROPERTIES
  PREFIX "" OUTPUT_NAME onednn LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/vicinal)
target_include_directories(vicinal_onednn SYSTEM PRIVATE ${VICINAL_ONEDNN_INCLUDE_DIR})
target_compile_definitions(vicinal_onednn PRIVATE VICINAL_WITH_CUDNN=0)
target_link_libraries(vicinal_onednn PRIVATE vicinal::core ${VICINAL_ONEDNN_LIBRARY})
vicinal_installed_rpath(vicinal_onednn ../..)
cmake_path(GET VICINAL_ONEDNN_LIBRARY PARENT_PATH folder)
if(SKBUILD)
  set(folder $ORIGIN/../../../../..)
endif()
set_property(TARGET vicinal_onednn APPEND PROPERTY INSTALL_RPATH ${folder})
install(TARGETS vicinal_onednn LIBRARY DESTINATION lib/vicinal COMPONENT command)
