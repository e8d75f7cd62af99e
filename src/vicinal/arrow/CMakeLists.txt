# The module that io/typed_table.hpp loads. Arrow comes from the pyarrow wheel, or from a prefix
# that has it, such as conda-forge's.

execute_process(
  COMMAND ${python} -c "import pyarrow; print(pyarrow.__path__[0])"
  OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(VICINAL_ARROW_INCLUDE_DIR parquet/arrow/reader.h HINTS ${wheel}/include)
foreach(name arrow parquet)
  # A wheel has no name without the version.
  file(GLOB versioned RELATIVE ${wheel}/ ${wheel}/lib${name}.so.*)
  find_library(VICINAL_${name}_LIBRARY NAMES ${versioned} ${name} HINTS ${wheel})
endforeach()
if(NOT (VICINAL_ARROW_INCLUDE_DIR AND VICINAL_arrow_LIBRARY AND VICINAL_parquet_LIBRARY))
  message(WARNING "Arrow was not found, so Parquet will not be read: see docs/install.md")
  return()
endif()

add_library(vicinal_arrow MODULE columns.cpp read.cpp write.cpp)
set_target_properties(vicinal_arrow PROPERTIES
  PREFIX "" OUTPUT_NAME arrow LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/vicinal)
target_include_directories(vicinal_arrow SYSTEM PRIVATE ${VICINAL_ARROW_INCLUDE_DIR})
target_link_libraries(vicinal_arrow PRIVATE vicinal::core nlohmann_json::nlohmann_json
                      ${VICINAL_parquet_LIBRARY} ${VICINAL_arrow_LIBRARY})
target_compile_options(vicinal_arrow PRIVATE $<$<CONFIG:Release>:-O1>)
vicinal_installed_rpath(vicinal_arrow ../..)
if(SKBUILD)
  set_property(TARGET vicinal_arrow APPEND PROPERTY INSTALL_RPATH $ORIGIN/../../../pyarrow)
else()
  cmake_path(GET VICINAL_arrow_LIBRARY PARENT_PATH folder)
  set_property(TARGET vicinal_arrow APPEND PROPERTY INSTALL_RPATH ${folder})
endif()
install(TARGETS vicinal_arrow LIBRARY DESTINATION lib/vicinal COMPONENT command)
