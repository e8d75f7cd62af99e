// What layers are written in. Each op adds to its arguments' function, and throws an InputError
// that names the shapes if they do not fit. Every op has a gradient.
#pragma once

#include <vector>

#include "vicinal/ir/attributes.hpp"
#include "vicinal/ir/value.hpp"

namespace vicinal::ir {

// Message passing. A value on edges is never stored, unless it is an input or a result.

/// Each edge's copy of the row at one of its ends.
Value at_source(GraphRef graph, Value rows);
Value at_target(GraphRef graph, Value rows);

// Over each target's in-edges. A target that has none gets 0.
Value segment_sum(GraphRef graph, Value messages);
Value segment_mean(GraphRef graph, Value messages);
/// Messages that tie share the gradient.
Value segment_max(GraphRef graph, Value messages);
Value segment_min(GraphRef graph, Value messages);
/// On edges, as the logits are.
Value segment_softmax(GraphRef graph, Value logits);

/// With exactly one self loop at each node: the last one given, or one of weight 1.
GraphRef with_self_loops(GraphRef graph);
/// A scalar for each edge, or the number 1 if the graph has no weights.
Value edge_weight(GraphRef graph);
/// A scalar for each target: how many in-edges it has.
Value degree(GraphRef graph);
/// The sum of their weights. A negative one is an error when the program is bound.
Value weighted_degree(GraphRef graph);

// Dense algebra.

/// On edges, the left factor must be linear in gathered rows and edge features. A float32 factor
/// that meets a 16-bit one is rounded to that type, but its gradient is not.
Value matmul(Value left, Value right, Transposes transposes = {});
/// Side by side. Only `matmul` can read it, and splits into a product for each part.
Value concat(const std::vector<Value>& parts);

Value split_heads(Value input, Index heads);
/// One number for each head.
Value sum_channels(Value input);
Value dot(Value left, Value right);
/// One float32 row, of this rank's rows.
Value sum_rows(Value input);
/// Of a float32 value, over the ranks.
Value sum_ranks(Value input);

// Elementwise. One row stands for all rows, a scalar for all heads, and a head for its channels.

Value number(Function& function, float value);
Value cast(Value input, DType dtype);
Value dropout(Value input, const DropoutRate& rate);
/// The input, without its gradient.
Value detach(Value input);

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value maximum(Value a, Value b);
Value minimum(Value a, Value b);
/// These two give 1 or 0.
Value greater(Value a, Value b);
Value equal(Value a, Value b);
/// The input where the condition is positive, and 0 elsewhere.
Value where_positive(Value input, Value condition);
Value pow(Value base, Value exponent);

Value exp(Value input);
Value log(Value input);
Value log1p(Value input);
Value sin(Value input);
Value cos(Value input);
Value erf(Value input);
Value sqrt(Value input);
/// 1 / sqrt(input), or 0 where that would be huge.
Value inverse_root(Value input);
Value tanh(Value input);
Value sigmoid(Value input);
Value relu(Value input);
Value leaky_relu(Value input, float slope);
Value elu(Value input);
Value gelu(Value input);
/// log(1 + exp(input)).
Value softplus(Value input);

#define VICINAL_WITH_NUMBERS(name)           \
  inline Value name(Value a, float b) {      \
    return name(a, number(a.function(), b)); \
  }                                          \
  inline Value name(float a, Value b) {      \
    return name(number(b.function(), a), b); \
  }

VICINAL_WITH_NUMBERS(operator+)
VICINAL_WITH_NUMBERS(operator-)
VICINAL_WITH_NUMBERS(operator*)
VICINAL_WITH_NUMBERS(operator/)
VICINAL_WITH_NUMBERS(maximum)
VICINAL_WITH_NUMBERS(minimum)
VICINAL_WITH_NUMBERS(greater)
#undef VICINAL_WITH_NUMBERS

}  // namespace vicinal::ir
