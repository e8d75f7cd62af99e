// Runs a traced function on a framework's arrays. It is compiled once, and then bound to any graph.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "vicinal/nn/traced.hpp"
#include "vicinal/runtime/bindings.hpp"

namespace vicinal {

struct TracedCall {
  std::shared_ptr<const Topology> topology;
  std::vector<Tensor> read;
  std::vector<Tensor> written;
  Tensor seed = {};  ///< an int64 on the device, for dropout
};

/// For any thread that may use the context.
class TracedRunner {
 public:
  /// The runners of one context should share `loaded`.
  TracedRunner(Context& context, std::string_view json, std::shared_ptr<LoadedRegions> loaded = {})
      : traced_(json), unbound_(context, std::move(loaded)) {}

  const nn::TracedFunction& traced() const { return traced_; }

  /// Reads the inputs, and writes the results.
  void forward(const TracedCall& call) const;
  /// Reads what is kept and then the outputs' gradients, and writes the inputs'. Those that are
  /// absent are left out.
  void backward(TracedCall call) const;

 private:
  void run(const ir::Program& program, const std::vector<ir::Value>& read, const TracedCall& call,
           std::string_view name) const;

  nn::TracedFunction traced_;
  Bindings unbound_;  ///< whose copies share its kernels
  mutable std::once_flag is_loaded_;
};

}  // namespace vicinal
