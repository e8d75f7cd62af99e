#pragma once

#include "vicinal/import/algorithms.hpp"

namespace vicinal::imported {

/// The scatter as our aggregation or attention, if its updates are gathered rows times a factor for
/// each edge, and its edges follow from integer inputs alone; or else an empty Array.
Array as_message_passing(const Scatter& scatter);

}  // namespace vicinal::imported
