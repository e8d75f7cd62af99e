// Non-maximum suppression. A score of minus infinity stands for a box that is out.
#pragma once

#include "vicinal/import/array.hpp"

namespace vicinal::imported {

Array only_where(const Array& holds, const Array& scores);

/// A box is dropped if a better one that stays overlaps it by more than `limit` of their union.
/// `scores` are [image, class, rank], best first, and `boxes` have one more axis: two low sides,
/// then two high ones.
Array suppress(Array scores, const Array& boxes, double limit);

}  // namespace vicinal::imported
