// A step whose sizes are known: what it costs, and how to run it once its values have memory.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "vicinal/core/context.hpp"
#include "vicinal/core/cost.hpp"
#include "vicinal/ir/function.hpp"
#include "vicinal/kernels/loss/loss.hpp"
#include "vicinal/kernels/pointwise/epilogue.hpp"

namespace vicinal {

struct Operands {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  Epilogue epilogue;
  Storage workspace;
  CrossEntropy loss = {};  ///< in place, on the first output

  AnyMatrix input(std::size_t i) const { return inputs.at(i).view(); }
  AnyMatrix optional_input(std::size_t i) const {
    return i < inputs.size() ? input(i) : AnyMatrix();
  }
  AnyMatrix output() const { return outputs.front().view(); }
};

struct Op {
  std::string name;
  Cost cost = {};
  Index workspace_bytes = 0;
  bool communicates = false;  ///< it meets other ranks on the host, so it cannot be captured
  bool exchanges = false;     ///< other ranks read its input
  /// Decides all that can be decided. The work must not allocate.
  std::function<Work(const Operands&)> plan = {};
};

/// A primitive that brings its own kernel, for sizes that are fixed.
class Opaque final : public ir::Primitive {
 public:
  explicit Opaque(Op its_op) : op(std::move(its_op)) {}

  std::string name() const override { return op.name; }
  std::string key() const override { return {}; }
  bool folds() const override { return false; }

  Op op;
};

}  // namespace vicinal
