// Which of a data set's listed edges may carry messages, so that nothing held out leaks.
#pragma once

#include <array>

#include "vicinal/graph/dataset.hpp"

namespace vicinal {

inline Part part_of(const Dataset& data, Index item) {
  return data.split ? data.split.data<Part>()[item] : Part::none;
}

inline std::vector<NodeId> in_part(std::vector<NodeId> items, const Tensor& split, Part part) {
  std::erase_if(items,
                [&, parts = split.data<Part>()](NodeId item) { return parts[item] != part; });
  return items;
}

/// Under --undirected, a relation within one type is its own reverse.
inline bool is_own_reverse(const Dataset& data, const Relation& relation) {
  return data.direction == Direction::undirected && relation.source_type == relation.target_type;
}

/// Without the held-out ones, their repeats, and their reverses of any relation.
std::vector<NodeId> edges_not_held_out(const Dataset& data);

bool is_by_time(const Dataset& data);
/// When each part starts, or the next one that has items; and then infinity.
std::array<double, part_count + 1> starts_in_time(const Dataset& data);
/// Without those of the part `first` or a later one.
std::vector<NodeId> edges_before(const Dataset& data, double cut, Part first);

/// Those that carry messages in training.
std::vector<NodeId> training_edges(const Dataset& data);

/// A model of labels on edges knows only a graph that lacks the held-out edges, and errs on a
/// fuller one. So it remembers what it lacked, for data sets that have no split.
struct Holdout {
  double fraction = 0;                     ///< of the labelled relation's edges
  std::optional<std::uint64_t> seed = {};  ///< of the split, if that was drawn
};

/// Nothing for other tasks.
Holdout holdout_of(const Dataset& data, std::optional<std::uint64_t> seed);
/// Labelled edges are held out as training drew them; or else that fraction of all.
std::vector<NodeId> edges_not_held_out(const Dataset& data, const Holdout& trained);

}  // namespace vicinal
