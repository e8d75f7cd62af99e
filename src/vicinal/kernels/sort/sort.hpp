#pragma once

#include "vicinal/core/context.hpp"

namespace vicinal {

/// Writes the places of the keys from the lowest to the highest. Equal ones keep their order.
struct KeySort {
  const Index* keys;
  Index* order;
  Index count;
};

Index sort_workspace_bytes(const Context& context, Index count);
void run(Context& context, const KeySort& op, const Storage& workspace);

namespace cuda {
Index sort_workspace_bytes(Index count);
void run(Context& context, const KeySort& op, const Storage& workspace);
}  // namespace cuda

}  // namespace vicinal
