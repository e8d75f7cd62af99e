# scripts/setup.sh installs these on Debian and Ubuntu.

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2 REQUIRED)

# Any CBLAS will do: name another with VICINAL_CBLAS_LIBRARY and VICINAL_CBLAS_INCLUDE_DIR.
find_library(VICINAL_CBLAS_LIBRARY NAMES openblas cblas REQUIRED)
find_path(VICINAL_CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas REQUIRED)
add_library(vicinal::cblas UNKNOWN IMPORTED)
set_target_properties(vicinal::cblas PROPERTIES
  IMPORTED_LOCATION ${VICINAL_CBLAS_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${VICINAL_CBLAS_INCLUDE_DIR})
