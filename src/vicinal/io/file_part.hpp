#pragma once

#include <algorithm>
#include <cmath>

#include "vicinal/core/base.hpp"

namespace vicinal {

struct ItemRange {
  Index first = 0;
  Index end = 0;

  Index size() const { return end - first; }
};

/// What one of several processes reads of a file. The parts follow each other in their order.
struct FilePart {
  int number = 0;
  int count = 1;

  ItemRange of(Index items) const { return {items * number / count, items * (number + 1) / count}; }
  /// The part of a block that ends at this fraction of the file.
  int number_at(double fraction) const {
    return std::clamp(static_cast<int>(std::ceil(fraction * count)) - 1, 0, count - 1);
  }
  /// How much of this part lies before that.
  double done_at(double fraction) const { return std::clamp(fraction * count - number, 0.0, 1.0); }
};

}  // namespace vicinal
