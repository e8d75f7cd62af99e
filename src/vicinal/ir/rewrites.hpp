#pragma once

#include "vicinal/ir/function.hpp"

namespace vicinal::ir {

/// A cheaper value that equals what the node would give, or none. Rules apply as each node is
/// added, so a gradient is taken of the cheaper form.
Value rewritten(const Node& node, const Type& type);

}  // namespace vicinal::ir
