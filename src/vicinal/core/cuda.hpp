// For files that call CUDA: error checks, owned handles, and a Context's stream.
#pragma once

#include <memory>
#include <type_traits>

#include <cuda_runtime_api.h>

#include "vicinal/core/context.hpp"

namespace vicinal::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xffffffffU;

/// Throws an Error that names `action` unless the call succeeded.
void check(cudaError_t status, const char* action);

inline void check_launch(const char* kernel) {
  check(cudaGetLastError(), kernel);
}

inline unsigned blocks_for(Index items, Index per_block) {
  return static_cast<unsigned>(ceil_div(items, per_block));
}

/// The CUcontext that the runtime uses for a GPU.
void* primary_context(int gpu);
/// This thread's, or null.
void* current_context();

/// While it lives, this thread's calls go to that context, unless it is null. A thread that has
/// none would make one on GPU 0 with its first call, and also by setting that device again.
class InContext {
 public:
  explicit InContext(void* context);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();

 private:
  bool is_pushed_;
};

template <auto Destroy>
struct Destroyer {
  void* context = nullptr;

  void operator()(auto* handle) const {
    const InContext own(context);
    Destroy(handle);
  }
};

/// Owns a handle of a C library.
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

/// The same, where the function that destroys it is found at run time.
template <class Handle>
using SharedHandle = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Calls a C function that returns its handle through its first argument.
template <class Owner, class Create, class... Arguments>
Owner create(const char* action, Create function, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  check(function(&handle, arguments...), action);
  return Owner(handle, {current_context()});
}

cudaStream_t stream(const Context& context);

}  // namespace vicinal::cuda
