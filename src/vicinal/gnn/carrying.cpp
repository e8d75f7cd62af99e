#include "vicinal/gnn/carrying.hpp"

#include <algorithm>
#include <cmath>

#include "vicinal/graph/draw_split.hpp"

namespace vicinal {
namespace {

/// Tells the edges that would give some away.
class HeldOut {
 public:
  HeldOut(const Dataset& data, const auto& is_held) : data_(data), edges_(listed_of(data)) {
    for (NodeId e = 0; data.level == Level::edges && e < edges_.size(); ++e) {
      if (is_held(e)) held_.emplace_back(edges_.pair(e), e);
    }
    // A pair's repeats would make each search long.
    const auto kind = [&](const Held& one) {
      return std::tuple(one.first, edges_.relation(one.second), edges_.sources[one.second]);
    };
    std::ranges::sort(held_, {}, kind);
    held_.erase(std::ranges::unique(held_, {}, kind).begin(), held_.end());
  }

  /// Another relation that runs the same way, such as views beside buys, is news of its own.
  bool is_told_by(NodeId edge) const {
    const auto same_pair = std::ranges::equal_range(held_, edges_.pair(edge), {}, &Held::first);
    return std::ranges::any_of(same_pair, [&](const Held& one) {
      if (edges_.relation(edge) == edges_.relation(one.second)) return true;
      return edges_.sources[edge] == edges_.targets[one.second] &&
             !is_own_reverse(data_, data_.schema.relations[edges_.relation(edge)]);
    });
  }

 private:
  using Held = std::pair<Index, NodeId>;  ///< a pair of nodes, and an edge between them

  const Dataset& data_;
  const ListedEdges& edges_;
  std::vector<Held> held_;
};

std::vector<NodeId> edges_beside(const Dataset& data, const auto& is_held) {
  const HeldOut held(data, is_held);
  std::vector<NodeId> kept = all_up_to(listed_of(data).size());
  std::erase_if(kept, [&](NodeId e) { return held.is_told_by(e); });
  return kept;
}

}  // namespace

std::vector<NodeId> edges_not_held_out(const Dataset& data) {
  return edges_beside(data, [&](NodeId e) { return part_of(data, e) > Part::train; });
}

bool is_by_time(const Dataset& data) {
  return data.split && data.level != Level::graphs && !item_times(data).empty();
}

std::array<double, part_count + 1> starts_in_time(const Dataset& data) {
  std::array<double, part_count + 1> starts{HUGE_VAL, HUGE_VAL, HUGE_VAL, HUGE_VAL};
  std::array<double, part_count> ends{-HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
  for (Index item = 0; const double time : item_times(data)) {
    const Part part = part_of(data, item++);
    if (part == Part::none) continue;
    starts.at(static_cast<int>(part)) = std::min(starts.at(static_cast<int>(part)), time);
    ends.at(static_cast<int>(part)) = std::max(ends.at(static_cast<int>(part)), time);
  }
  starts[1] = std::min(starts[1], starts[2]);
  if (ends[0] > starts[1] || ends[1] > starts[2]) {
    throw InputError(
        "the split is not in the order of the times; add --split none to split by "
        "them, or leave out --time-column");
  }
  return starts;
}

std::vector<NodeId> edges_before(const Dataset& data, double cut, Part first) {
  const ListedEdges& edges = listed_of(data);
  const auto is_held = [&](NodeId e) {
    return data.level == Level::edges && part_of(data, e) >= first;
  };
  const HeldOut held(data, is_held);
  std::vector<NodeId> kept = all_up_to(edges.size());
  std::erase_if(kept, [&](NodeId e) {
    const double time = edges.times.empty() ? std::nan("") : edges.times[e];
    // An earlier payment between the same two is the past, but one without a time may be a copy.
    if (time >= cut || is_held(e) || (std::isnan(time) && held.is_told_by(e))) return true;
    return !data.times.empty() &&
           std::fmax(data.times[edges.sources[e]], data.times[edges.targets[e]]) >= cut;
  });
  return kept;
}

std::vector<NodeId> training_edges(const Dataset& data) {
  return is_by_time(data) ? edges_before(data, starts_in_time(data)[1], Part::valid)
                          : edges_not_held_out(data);
}

Holdout holdout_of(const Dataset& data, std::optional<std::uint64_t> seed) {
  // Under a split by time, the model is tested on a graph that has grown.
  if (data.level != Level::edges || data.task == Task::link || is_by_time(data)) return {};
  const auto count = [&](const std::vector<NodeId>& edges) {
    return static_cast<double>(
        std::ranges::count_if(edges, [&](NodeId e) { return is_predicted(data, e); }));
  };
  const double all = std::max(count(all_up_to(listed_of(data).size())), 1.0);
  if (!seed) return {1 - count(edges_not_held_out(data)) / all};
  const auto labelled = static_cast<double>(data.split.size() - count_part(data.split, Part::none));
  return {(1 - trained_fraction) * labelled / all, seed};
}

std::vector<NodeId> edges_not_held_out(const Dataset& data, const Holdout& trained) {
  if (data.split || trained.fraction == 0) return edges_not_held_out(data);
  if (trained.seed && data.labels) {
    const Tensor split = split_by_pairs(data, *trained.seed);
    if (count_part(split, Part::train) > 0) {
      return edges_beside(data, [&](NodeId e) { return split.data<Part>()[e] > Part::train; });
    }
  }
  const std::vector<double> draws = draws_of_pairs(data, trained.seed.value_or(0));
  return edges_beside(
      data, [&](NodeId e) { return is_predicted(data, e) && draws[e] >= 1 - trained.fraction; });
}

}  // namespace vicinal
