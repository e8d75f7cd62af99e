# What all of Vicinal's targets have in common.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A target's files share most of their templates, so they compile far sooner as one.
set(CMAKE_UNITY_BUILD ${VICINAL_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# Options travel in structs whose fields have defaults, so leaving some out is no mistake.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=fast;-fno-math-errno;-fno-trapping-math>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>")
# Jamming two turns of a loop over neighbours together leaves the loop over columns scalar.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-loop-unroll-and-jam>")
if(VICINAL_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>"
                      "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
endif()
if(VICINAL_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers}>")
  add_link_options(${sanitizers})
endif()
if(VICINAL_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -Wno-deprecated-declarations -Wno-pass-failed)
  add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()

# Nearly every file reads these, which took most of its time to compile.
function(vicinal_precompile target)
  set(headers algorithm any array atomic cmath filesystem fmt/format.h functional map memory numeric
      optional span string vector ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()

# vicinal_library(NAME SOURCES ... [KERNELS ...] [CUDA_SOURCES ...] [PUBLIC ...] [PRIVATE ...]) makes
# the target vicinal::NAME from files in the folder NAME. KERNELS are always compiled one by one and
# fully optimised, so that nothing else bears on their code.
function(vicinal_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;KERNELS;CUDA_SOURCES;PUBLIC;PRIVATE")
  list(APPEND arg_SOURCES ${arg_KERNELS})
  if(VICINAL_WITH_CUDA)
    list(APPEND arg_SOURCES ${arg_CUDA_SOURCES})
  endif()
  list(TRANSFORM arg_SOURCES PREPEND ${name}/)
  list(TRANSFORM arg_KERNELS PREPEND ${name}/)
  set(alone ${arg_SOURCES})
  list(FILTER alone INCLUDE REGEX "[.]cu$")
  set_source_files_properties(${alone} ${arg_KERNELS} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_property(SOURCE ${arg_KERNELS} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
  add_library(vicinal_${name} STATIC ${arg_SOURCES})
  add_library(vicinal::${name} ALIAS vicinal_${name})
  target_link_libraries(vicinal_${name} PUBLIC ${arg_PUBLIC} PRIVATE fmt::fmt ${arg_PRIVATE})
  set_target_properties(vicinal_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS vicinal_${name} EXPORT vicinal ARCHIVE DESTINATION lib COMPONENT development)
  if(name STREQUAL "core")
    vicinal_precompile(vicinal_core)
  else()
    target_precompile_headers(vicinal_${name} REUSE_FROM vicinal_core)
  endif()
endfunction()

# An installed target finds its libraries where they were at build time. In a wheel it finds them in
# the packages beside ours, whose folder is `root` from the target's: PyTorch's cuBLAS comes before
# the toolkit's, since a process can hold only one.
function(vicinal_installed_rpath target root)
  set(folders ${VICINAL_CUDA_FOLDERS})
  if(SKBUILD)
    set(packages scipy_openblas32 nvidia/cu${CUDAToolkit_VERSION_MAJOR} nvidia/cublas nvidia/cusparse
        nvidia/cuda_cupti nvidia/cuda_nvrtc nvidia/cuda_runtime nvidia/cudnn nvidia/nccl
        nvidia/nvshmem vicinal)
    list(TRANSFORM packages REPLACE ".+" "$ORIGIN/${root}/../\\0/lib")
    list(PREPEND folders ${packages})
  else()
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${folders}")
endfunction()
