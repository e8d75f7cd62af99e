#include "vicinal/graph/draw_split.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "vicinal/core/random.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal {
namespace {

/// Whether it can be in a split.
bool has_answer(const Dataset& data, Index item) {
  if (data.task != Task::link) return is_labelled(data.labels, item);
  const std::vector<Relation>& relations = data.schema.relations;
  return relations.empty() || relations[listed_of(data).relation(item)].is_predicted;
}

Tensor split_of_links(Index count, std::uint64_t seed) {
  const RandomKey key = random_key(seed, RandomUse::split);
  std::vector<NodeId> order = all_up_to(count);
  std::ranges::sort(order, {}, [&](NodeId pair) { return std::pair(key.word(pair), pair); });
  std::vector<Part> parts(count, Part::train);
  for (Index i = 0; i < count * 15 / 100; ++i) {
    parts[order[i]] = i < count / 20 ? Part::valid : Part::test;
  }
  return Tensor::of(parts);
}

}  // namespace

Tensor split_by_pairs(const Dataset& data, std::uint64_t seed) {
  const ListedEdges& edges = listed_of(data);
  std::vector<std::pair<Index, NodeId>> pairs;
  for (NodeId edge = 0; edge < edges.size(); ++edge) {
    if (has_answer(data, edge)) pairs.emplace_back(edges.pair(edge), edge);
  }
  std::ranges::sort(pairs);
  const auto starts_pair = [&](std::size_t i) {
    return i == 0 || pairs[i].first != pairs[i - 1].first;
  };
  std::vector<NodeId> firsts;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (starts_pair(i)) firsts.push_back(pairs[i].second);
  }
  const Tensor of_pairs =
      data.task == Task::link
          ? split_of_links(std::ssize(firsts), seed)
          : stratified_split({take_rows(data.labels, Tensor::of(firsts)), data.task}, seed);
  std::vector<Part> split(edges.size(), Part::none);
  const Part* next = of_pairs.data<Part>();
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    next += starts_pair(i) ? 1 : 0;
    split[pairs[i].second] = next[-1];
  }
  return Tensor::of(split);
}

const std::vector<double>& item_times(const Dataset& data) {
  return data.level == Level::edges ? listed_of(data).times : data.times;
}

Tensor split_by_time(const Dataset& data, std::vector<double> cuts) {
  const std::vector<double>& times = item_times(data);
  std::vector<double> known;
  for (Index item = 0; item < std::ssize(times); ++item) {
    if (has_answer(data, item) && !std::isnan(times[item])) known.push_back(times[item]);
  }
  if (known.empty()) {
    throw InputError(
        fmt::format("no labelled {0} has a time; give the {0}s' table the column that "
                    "--time-column names",
                    noun_of(data.level)));
  }
  std::ranges::sort(known);
  if (cuts.empty()) cuts = {known[known.size() * 70 / 100], known[known.size() * 85 / 100]};
  if (cuts.front() <= known.front() || cuts.front() > cuts.back()) {
    throw InputError(
        "the split by time leaves nothing to train on; give --split-at rising times "
        "that come after the first");
  }
  std::vector<Part> split(times.size(), Part::none);
  for (Index item = 0; const double time : times) {
    if (has_answer(data, item) && !std::isnan(time)) {
      split[item] = time < cuts.front()  ? Part::train
                    : time < cuts.back() ? Part::valid
                                         : Part::test;
    }
    ++item;
  }
  return Tensor::of(split);
}

}  // namespace vicinal
