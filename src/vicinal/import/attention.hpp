#pragma once

#include "vicinal/import/array.hpp"

namespace vicinal::imported {

/// The product as one op, if its weights are a softmax of scaled and masked products and the device
/// has that op; or else an empty Array. The two have the same batch axes.
Array as_attention(const Array& weights, const Array& values);

}  // namespace vicinal::imported
