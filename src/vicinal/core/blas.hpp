// For files that call cuBLASLt.
#pragma once

#include <cublasLt.h>

#include "vicinal/core/cuda.hpp"
#include "vicinal/core/lazy_library.hpp"

#define VICINAL_BLAS(function) VICINAL_LAZY("cublasLt", CUBLAS_VER_MAJOR, function)

namespace vicinal::cuda {

void check(cublasStatus_t status, const char* action);

/// Calls a function that returns its handle through its first argument.
template <class Handle, class... Parameters>
SharedHandle<Handle> create_blas(const char* action,
                                 cublasStatus_t (*create)(Handle*, Parameters...),
                                 cublasStatus_t (*destroy)(Handle),
                                 std::type_identity_t<Parameters>... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...), action);
  return {handle, destroy};
}

cublasLtHandle_t blas(const Context& context);

}  // namespace vicinal::cuda
