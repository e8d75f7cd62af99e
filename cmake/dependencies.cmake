# scripts/setup.sh installs these on Debian and Ubuntu. A wheel takes them from PyPI.

if(SKBUILD)
  include(${CMAKE_CURRENT_LIST_DIR}/pypi.cmake)
  find_package(CLI11 2 QUIET)
else()
  find_package(CLI11 2 REQUIRED)
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt 8 REQUIRED)
find_package(ZLIB 1.2.9 REQUIRED)
if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.10 REQUIRED)
endif()

# Any CBLAS will do: name another with VICINAL_CBLAS_LIBRARY and VICINAL_CBLAS_INCLUDE_DIR.
find_library(VICINAL_CBLAS_LIBRARY NAMES openblas cblas REQUIRED)
find_path(VICINAL_CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas REQUIRED)
