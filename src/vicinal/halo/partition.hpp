#pragma once

#include <span>
#include <vector>

#include "vicinal/core/tensor.hpp"

namespace vicinal {

/// Who owns what: each rank has a contiguous range of one ordering of the items.
class Partition {
 public:
  /// `order` is int32; without it the ordering is 0, 1, 2, ... Rank r's range runs from `starts[r]`
  /// to `starts[r + 1]`. Throws an InputError unless each item is there once.
  Partition(Tensor order, std::vector<Index> starts);

  int ranks() const { return static_cast<int>(starts_.size()) - 1; }
  Index items() const { return starts_.back(); }
  Index start(int rank) const { return starts_[rank]; }
  Index size(int rank) const { return starts_[rank + 1] - starts_[rank]; }

  const Tensor& ordering() const { return order_; }
  const std::vector<Index>& starts() const { return starts_; }

  /// The rank's items in its own order, as int32.
  Tensor items_of(int rank) const { return order_.slice(0, start(rank), size(rank)); }
  /// Each item's place in the ordering.
  std::span<const NodeId> places() const { return places_.span<const NodeId>(); }

 private:
  Tensor order_;
  Tensor places_;
  std::vector<Index> starts_;
};

}  // namespace vicinal
