// Runs single ops of nn/operators on a framework's arrays. Each form is compiled once, and then
// bound to any graph and any row counts.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "vicinal/nn/operators.hpp"
#include "vicinal/runtime/bindings.hpp"

namespace vicinal {

struct OperatorCall {
  std::shared_ptr<const Topology> topology;
  std::vector<Tensor> inputs;
  /// An attention's two statistics lie side by side in one matrix.
  std::vector<Tensor> outputs;
  Tensor seed = {};  ///< an int64 on the device, for dropout
  /// With this, at the first output, the outputs are read and the gradients written.
  Tensor gradient = {};
  std::vector<Tensor> gradients = {};
};

class OperatorRunner {
 public:
  explicit OperatorRunner(Context& context) : context_(&context) {}

  /// From any thread that may use the context.
  void run(const nn::OperatorForm& form, OperatorCall call);

 private:
  struct Compiled;

  std::shared_ptr<const Compiled> compiled(const nn::OperatorForm& form);

  Context* context_;
  std::mutex mutex_;
  std::map<nn::OperatorForm, std::shared_ptr<const Compiled>> known_;
};

}  // namespace vicinal
