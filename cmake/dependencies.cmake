# scripts/setup.sh installs these on Debian and Ubuntu. A wheel takes from PyPI those that it has.

if(SKBUILD)
  include(${CMAKE_CURRENT_LIST_DIR}/pypi.cmake)
endif()

if(VICINAL_COMMAND)
  find_package(CLI11 2 QUIET)
  if(NOT CLI11_FOUND)
    message(FATAL_ERROR "The vicinal command needs CLI11 2, which was not found. Install it "
                        "(libcli11-dev on Debian, cli11 on conda-forge), or leave the command out "
                        "with VICINAL_COMMAND=OFF: in pip's environment, or after CMake's -D.")
  endif()
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt 8 REQUIRED)
find_package(ZLIB 1.2.9 REQUIRED)
if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.10 REQUIRED)
endif()

# PyPI has neither, so they are optional. A reader that lacks its library says so.
foreach(name_and_header pugixml:pugixml.hpp zip:zip.h)
  string(REPLACE ":" ";" parts ${name_and_header})
  list(POP_FRONT parts name header)
  string(TOUPPER ${name} NAME)
  find_library(VICINAL_${NAME}_LIBRARY ${name})
  find_path(VICINAL_${NAME}_INCLUDE_DIR ${header})
  if(VICINAL_${NAME}_LIBRARY AND VICINAL_${NAME}_INCLUDE_DIR)
    list(APPEND VICINAL_READER_LIBRARIES ${VICINAL_${NAME}_LIBRARY})
    list(APPEND VICINAL_READER_INCLUDE_DIRS ${VICINAL_${NAME}_INCLUDE_DIR})
    list(APPEND VICINAL_READER_DEFINITIONS VICINAL_WITH_${NAME})
  else()
    message(WARNING "lib${name} was not found, so some formats will not be read: see docs/install.md")
  endif()
endforeach()

# Any CBLAS will do: name another with VICINAL_CBLAS_LIBRARY and VICINAL_CBLAS_INCLUDE_DIR.
find_library(VICINAL_CBLAS_LIBRARY NAMES openblas cblas REQUIRED)
find_path(VICINAL_CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas REQUIRED)
