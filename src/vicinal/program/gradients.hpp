#pragma once

#include <vector>

#include "vicinal/program/op_graph.hpp"

namespace vicinal {

/// Reverse mode: adds the ops that carry `output_gradient` back from `output` to each of `wanted`,
/// and no others. Throws an InputError if the output does not depend on one of them.
std::vector<Value> gradients(Value output, Value output_gradient, const std::vector<Value>& wanted);

}  // namespace vicinal
