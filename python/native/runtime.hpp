#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <optional>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>

#include "python/native/arrays.hpp"
#include "vicinal/core/context.hpp"
#include "vicinal/kernels/pointwise/epilogue.hpp"
#include "vicinal/kernels/topology/fingerprint.hpp"
#include "vicinal/runtime/gpu_regions.hpp"

namespace vicinal::python {

/// A cudaStream_t, as Python's frameworks give it.
using Stream = std::uintptr_t;

/// A dropout's rate, and one array: the int64 seed of a ReLU with that dropout, or its output, for
/// its gradient.
using Finish = std::pair<float, Tensor>;

/// For making a Context, so that this thread's current GPU stays.
template <class Make>
auto on_another_thread(const Make& make) {
  return std::async(std::launch::async,
                    [&, threads = thread_count()] {
                      set_thread_count(threads);
                      return make();
                    })
      .get();
}

/// A Context that any Python thread may use, with a framework's memory and streams.
class Runtime {
 public:
  /// `allocate(bytes)` gives an array on the device, which is kept for as long as it is needed.
  Runtime(std::optional<int> gpu, std::optional<nb::callable> allocate);

  Context& context() { return *context_; }
  const std::shared_ptr<LoadedRegions>& regions() const { return regions_; }
  Fingerprinter& fingerprinter() { return fingerprinter_; }

  /// Calls `body` without the GIL. Its work goes to `stream`.
  template <class Body>
  auto run(Stream stream, const Body& body) {
    const nb::gil_scoped_release released;
    // Only now, since whoever holds the lock may need the GIL to allocate.
    std::unique_lock lock(mutex_, std::defer_lock);
    if (context_->on_gpu()) lock.lock();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const OnStream borrowed(*context_, reinterpret_cast<void*>(stream));
    return body();
  }

  /// output = finish(left * right + addend + bias).
  void multiply(Stream stream, const Tensor& left, const Tensor& right, bool turns_left,
                bool turns_right, const Tensor& addend, const Tensor& bias,
                const std::optional<Finish>& finish, const Tensor& output);

  // These throw an InputError unless the tensor is absent, or of that form on this device.

  AnyMatrix rows(const Tensor& tensor) const;
  Matrix floats(const Tensor& tensor) const;
  float* vector(const Tensor& tensor, Index size) const;
  Epilogue epilogue(const Tensor& bias, const std::optional<Finish>& finish) const;
  void require_here(const Tensor& tensor) const;

 private:
  std::unique_ptr<Context> context_;
  std::shared_ptr<LoadedRegions> regions_ = std::make_shared<LoadedRegions>();
  Fingerprinter fingerprinter_;
  std::mutex mutex_;
};

using SharedRuntime = std::shared_ptr<Runtime>;

/// It leads to whichever profile is open.
std::shared_ptr<Trace> shared_trace();

void bind_runtime(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_parts(nb::module_& module);
void bind_topology(nb::module_& module);
void bind_sampler(nb::module_& module);
void bind_learning(nb::module_& module);
void bind_models(nb::module_& module);
void bind_fdtd(nb::module_& module);
void bind_profile(nb::module_& module);

}  // namespace vicinal::python
