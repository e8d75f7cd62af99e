# Points the search at the packages that pyproject.toml asks for. One that is missing, as in a build
# without isolation, is left to the system.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(';'.join(filter(None, sys.path)))"
                OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE)
set(in_packages PATHS ${folders} NO_DEFAULT_PATH NO_CACHE)
# Above lib/python3.X/site-packages.
list(TRANSFORM folders APPEND /../../.. OUTPUT_VARIABLE VICINAL_PYTHON_PREFIXES)

find_path(fmt_ROOT include/fmt/format.h PATH_SUFFIXES cmeel.prefix ${in_packages})

# Its archive is not position-independent. At run time the system's libz serves, as it does pip.
find_path(zlib_folder include/zlib.h PATH_SUFFIXES cmeel.prefix ${in_packages})
find_file(zlib_library libz.so PATHS ${zlib_folder} PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH NO_CACHE)
if(zlib_library)
  set(ZLIB_LIBRARY ${zlib_library})
  set(ZLIB_INCLUDE_DIR ${zlib_folder}/include)
endif()

find_path(json_folder nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include ${in_packages})
if(json_folder)
  add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
  target_include_directories(nlohmann_json::nlohmann_json INTERFACE ${json_folder})
endif()

find_path(blas_folder lib/libscipy_openblas.so PATH_SUFFIXES scipy_openblas32 ${in_packages})
if(blas_folder)
  set(VICINAL_CBLAS_LIBRARY ${blas_folder}/lib/libscipy_openblas.so)
  set(VICINAL_CBLAS_INCLUDE_DIR ${blas_folder}/include)
  # This OpenBLAS starts its names with scipy_.
  foreach(name cblas_sgemm openblas_get_parallel openblas_get_num_threads openblas_set_num_threads)
    list(APPEND VICINAL_CBLAS_DEFINITIONS ${name}=scipy_${name})
  endforeach()
endif()
