// A function's outputs as a list of kernels to run. It knows no row counts and no device.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "vicinal/ir/epilogue.hpp"
#include "vicinal/ir/region.hpp"

namespace vicinal::ir {

/// Several nodes as one kernel. A step's inputs are the region's operands, and its outputs those
/// of the sinks, in order.
class Fused final : public Primitive {
 public:
  std::string name() const override { return label; }
  /// A head that is wider than a warp holds is read more than once.
  bool runs_in_place() const override {
    return !region.is_on_edges && (region.channels <= 256 || !region.has(Code::sum_channels));
  }

  Region region;
  GraphRef graph;  ///< of a region on edges
  End end = End::target;
  std::string label;
};

struct Step : Node {
  Stages epilogue = {};  ///< of the first output
  /// A cross-entropy of its result, whose outputs it gives in place of its own.
  std::optional<Node> loss = {};

  /// The inputs, and what the epilogue and the loss read.
  std::vector<Value> reads() const;
  bool is_constant() const { return outputs.front().is_constant(); }
  // Of a product: what follows its two factors among the inputs.
  bool has_addend() const { return inputs.size() == 3; }
  bool has_second_term() const { return inputs.size() == 4; }
  /// Whether it is a product whose second output is the sum of the first one's rows.
  bool sums_columns() const;
  /// Whether it is dropout and nothing else.
  bool only_drops() const;
};

class Program {
 public:
  /// Throws an InputError that names any op or shape that no kernel can take. Values that are
  /// `given` must be bound, as inputs are.
  explicit Program(std::vector<Value> outputs, const std::vector<Value>& given = {});

  /// With the steps of joins.hpp.
  Program joined() &&;

  const std::vector<Value>& outputs() const { return outputs_; }
  const std::vector<Step>& steps() const { return steps_; }

 private:
  std::vector<Value> outputs_;
  std::vector<Step> steps_;
};

/// The value whose memory this one is a view of; or itself.
Value storage_of(Value value);

/// Whether nothing but products reads the input, so that it may be sparse or streamed.
bool is_only_multiplied(Value input, const std::vector<Value>& outputs);

}  // namespace vicinal::ir
