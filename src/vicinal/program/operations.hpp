// What models are written in. Each function adds an op to its arguments' OpGraph, and throws an
// InputError that names both shapes if they do not fit. Values are float32 matrices unless stated.
#pragma once

#include <memory>

#include "vicinal/ops/adam/adam.hpp"
#include "vicinal/ops/aggregate/aggregate.hpp"
#include "vicinal/ops/matmul/matmul.hpp"
#include "vicinal/program/op_graph.hpp"

namespace vicinal {

// A linear aggregation and a product commute. In whichever order these two are written, the
// aggregation runs at the narrower width.

Value matmul(Value left, Value right, Transposes transposes = {});
Value aggregate(const std::shared_ptr<const AggregatePlan>& plan, Value input);

Value add(Value left, Value right);
/// `bias` is one row.
Value add_bias(Value input, Value bias);
Value relu(Value input);
Value dropout(Value input, const Dropout& mask);
/// Any of the above in one pass.
Value pointwise(Value input, const Finish& finish);
/// Whether the node is a `pointwise`, which the op before it may be able to do on its way out.
bool is_pointwise(const Node& node);

/// One row: `scale` times the sum of the input's rows.
Value column_sum(Value input, float scale = 1);

/// Each of the values, summed over the ranks in one exchange.
std::vector<Value> all_reduce(const SharedCommunicator& communicator,
                              const std::vector<Value>& values);

/// For each row, an int32 label and a Part.
struct Targets {
  Value labels;
  Value split;
};

struct Loss {
  Value mean;      ///< one by one
  Value gradient;  ///< of the mean, at the scores
};

/// Softmax cross-entropy over the training part, which has `training_rows` rows on all ranks
/// together. The mean is this rank's term of it.
Loss cross_entropy(Value scores, const Targets& targets, Index training_rows);
/// For each part, as int64, the rows whose highest score is at their label.
Value count_correct(Value scores, const Targets& targets);

/// Adds one to an int64 input, in place.
void increment(Value counter);
/// Updates an input in place. Its moments are allocated here, as zeros.
void adam_update(Value parameter, Value gradient, Value step, const AdamOptions& options);

}  // namespace vicinal
