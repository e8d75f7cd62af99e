// Bias, ReLU, ReLU's gradient and dropout: what a tuned kernel can do to its result on the way out.
#pragma once

#include "vicinal/ir/function.hpp"

namespace vicinal::ir {

/// They run in this order.
struct Stages {
  Value bias = {};  ///< one float32 row
  bool relu = false;
  Value gate = {};  ///< values pass where this is positive
  DropoutRate dropout = {};
  Value scale = {};  ///< a scalar for each row; only a joined step has it

  bool empty() const { return !bias && !relu && !gate && dropout.rate == 0 && !scale; }
  /// The bias, the gate and the scale, as far as they are there.
  std::vector<Value> reads() const;
  /// Such as " + bias + relu".
  std::string name() const;
};

/// Its inputs are the matrix, and then what the stages read.
class Epilogue final : public Primitive {
 public:
  explicit Epilogue(const Stages& its_stages) : stages(its_stages) {}

  std::string name() const override { return stages.name().substr(3); }
  std::string key() const override;
  Value gradient(const Node& node, int input, Value gradient) const override;
  bool folds() const override { return stages.dropout.rate == 0; }
  bool runs_in_place() const override { return true; }

  Stages stages;
};

/// 0 where dropout drops, and elsewhere the scale of what it keeps.
class Mask final : public Primitive {
 public:
  explicit Mask(const DropoutRate& its_dropout) : dropout(its_dropout) {}

  std::string name() const override { return "dropout"; }
  std::string key() const override;
  bool folds() const override { return false; }

  DropoutRate dropout;
};

/// Whether it is a matrix that could be stored.
bool can_have_epilogue(Value value);
Value with_epilogue(Value input, const Stages& stages);

}  // namespace vicinal::ir
