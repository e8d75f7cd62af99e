// The kernel behind each kind of step.
#pragma once

#include <optional>

#include "vicinal/runtime/bindings.hpp"
#include "vicinal/runtime/op.hpp"

namespace vicinal {

Op lower(const ir::Step& step, Bindings& bindings);

// Each is absent unless the step is of its family.
std::optional<Op> lower_dense(const ir::Step& step, Bindings& bindings);
std::optional<Op> lower_graph(const ir::Step& step, Bindings& bindings);
std::optional<Op> lower_groups(const ir::Step& step, Bindings& bindings);
std::optional<Op> lower_training(const ir::Step& step, Bindings& bindings);

/// Of `flops` on each element of a matrix, and `passes` over it.
Cost elementwise_cost(const Bindings& bindings, ir::Value matrix, Index flops, Index passes);
CrossEntropy cross_entropy_of(const ir::Node& loss, const Operands& at);
Dropout dropout_of(const Bindings& bindings, const DropoutRate& dropout, ir::Rows rows);

}  // namespace vicinal
