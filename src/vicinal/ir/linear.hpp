// Products, and sums over rows and ranks.
#pragma once

#include <functional>

#include "vicinal/ir/function.hpp"

namespace vicinal::ir {

/// On edges it is part of a region: the edges' features times a matrix, or that one's gradient.
class Matmul final : public Primitive {
 public:
  Matmul(Transposes its_transposes, const DropoutRate& its_dropout)
      : transposes(its_transposes), dropout(its_dropout) {}

  std::string name() const override { return "matmul"; }
  std::string key() const override;
  Value gradient(const Node& node, int input, Value gradient) const override;
  bool folds() const override { return dropout.rate == 0; }
  bool takes_epilogue() const override { return true; }

  Transposes transposes;
  DropoutRate dropout;  ///< of a left factor that is sparse or streamed
};

class Concat final : public Primitive {
 public:
  std::string name() const override { return "concat"; }
};

/// Copies rows between a matrix and a part of it. The rest of the larger one is zero.
class MoveRows final : public Primitive {
 public:
  MoveRows(Index its_first, bool its_pads) : first(its_first), pads(its_pads) {}

  std::string name() const override { return pads ? "pad rows" : "slice rows"; }
  std::string key() const override { return name() + std::to_string(first); }
  Value gradient(const Node& node, int input, Value gradient) const override;

  Index first;
  bool pads;
};

/// Of its input; or of that times a second one, which may broadcast.
class SumRows final : public Primitive {
 public:
  std::string name() const override { return "column sum"; }
  Value gradient(const Node& node, int input, Value gradient) const override;
};

/// Packs its inputs into one row, whose sum over the ranks goes on beside the steps that follow.
class StartAllReduce final : public Primitive {
 public:
  std::string name() const override { return "all-reduce's start"; }
};

/// Its last input may be one of those, whose parts are then its last outputs.
class AllReduce final : public Primitive {
 public:
  std::string name() const override { return "all-reduce"; }
  Value gradient(const Node& node, int input, Value gradient) const override;
};

/// Whether it is a product of two matrices as they stand.
bool is_plain_product(Value value);
Value product(Value left, Value right, Transposes transposes, const DropoutRate& dropout,
              DType dtype);
Value slice_rows(Value matrix, Index first, Index count);
/// As many as `rows` will count.
Value first_rows(Value value, Rows rows);
/// Whether it lies in the memory of its input, as first rows and reshaped values do.
bool is_view(Value value);
/// Several at once, without a gradient. The sum of those that are early starts as soon as they are
/// there.
std::vector<Value> sum_ranks(const std::vector<Value>& inputs,
                             const std::function<bool(Value)>& is_early = {});

}  // namespace vicinal::ir
