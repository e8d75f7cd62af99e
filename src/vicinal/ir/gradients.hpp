#pragma once

#include <vector>

#include "vicinal/ir/value.hpp"

namespace vicinal::ir {

/// Adds the nodes that give each wanted value's gradient, from that at the output. It is zero where
/// the output does not depend on the value.
std::vector<Value> gradients(Value output, Value output_gradient, const std::vector<Value>& wanted);

}  // namespace vicinal::ir
