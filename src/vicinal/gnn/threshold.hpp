#pragma once

#include "vicinal/gnn/metrics.hpp"

namespace vicinal {

/// The threshold on the positive class's probability that gives the best F1 on the validation part.
/// None without a positive class, or without one of it in that part.
std::optional<Decision> choose_threshold(const Answers& answers);

}  // namespace vicinal
