#pragma once

#include <vector>

#include "vicinal/ir/value.hpp"

namespace vicinal::ir {

/// Adds the nodes that give each wanted value's gradient, from that at the output. It is zero where
/// the output does not depend on the value.
std::vector<Value> gradients(Value output, Value output_gradient, const std::vector<Value>& wanted);
/// The same from several outputs; but a gradient that is zero is absent.
std::vector<Value> gradients(const std::vector<Value>& outputs,
                             const std::vector<Value>& output_gradients,
                             const std::vector<Value>& wanted);

}  // namespace vicinal::ir
