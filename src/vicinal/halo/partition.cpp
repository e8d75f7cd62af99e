#include "vicinal/halo/partition.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal {

Partition::Partition(Tensor order, std::vector<Index> starts)
    : order_(std::move(order)), starts_(std::move(starts)) {
  if (starts_.size() < 2 || starts_.front() != 0 || !std::ranges::is_sorted(starts_) ||
      (order_ && order_.shape() != Shape{items()})) {
    throw InputError("a partition's stretches must rise from 0 to the length of its order");
  }
  places_ = Tensor::host(DType::int32, {items()});
  const auto places = places_.span<NodeId>();
  if (!order_) {
    std::iota(places.begin(), places.end(), 0);
    order_ = places_;
    return;
  }
  std::ranges::fill(places, -1);
  for (NodeId place = 0; const NodeId item : order_.span<const NodeId>()) {
    if (item < 0 || item >= items() || places[item] >= 0) {
      throw InputError(
          fmt::format("an order must list each of 0 to {} once, but has {} at place {}",
                      items() - 1, item, place));
    }
    places[item] = place++;
  }
}

}  // namespace vicinal
