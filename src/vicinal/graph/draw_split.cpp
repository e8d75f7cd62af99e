#include "vicinal/graph/draw_split.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"
#include "vicinal/core/random.hpp"

namespace vicinal {
namespace {

/// Whether it can be in a split.
bool has_answer(const Dataset& data, Index item) {
  return data.task == Task::link ? is_predicted(data, item) : is_labelled(data.labels, item);
}

/// 85 : 5 : 10.
Tensor split_of_links(const Dataset& data, std::uint64_t seed) {
  const ListedEdges& edges = listed_of(data);
  std::vector<Index> pairs;
  for (NodeId edge = 0; edge < edges.size(); ++edge) {
    if (has_answer(data, edge)) pairs.push_back(edges.pair(edge));
  }
  std::ranges::sort(pairs);
  pairs.erase(std::ranges::unique(pairs).begin(), pairs.end());
  const Index count = std::ssize(pairs);
  const RandomKey key = random_key(seed, RandomUse::split);
  std::vector<NodeId> order = all_up_to(count);
  const auto draw = [&](NodeId pair) { return std::pair(key.word(pair), pair); };
  const auto held = std::span(order).first(count * 15 / 100);
  std::ranges::nth_element(order, order.begin() + std::ssize(held), {}, draw);
  std::ranges::nth_element(held, held.begin() + count / 20, {}, draw);
  std::vector<Part> parts(count, Part::train);
  for (Index i = 0; i < std::ssize(held); ++i) {
    parts[order[i]] = i < count / 20 ? Part::valid : Part::test;
  }
  std::vector<Part> split(edges.size(), Part::none);
  parallel_for(edges.size(), 1 << 14, [&](Index edge) {
    if (!has_answer(data, edge)) return;
    split[edge] = parts[std::ranges::lower_bound(pairs, edges.pair(edge)) - pairs.begin()];
  });
  return Tensor::of(split);
}

/// Chance may leave a part without any of a small class, so its pairs take turns instead.
std::map<double, Part> parts_of_small_classes(const Dataset& data,
                                              const std::vector<double>& draws) {
  constexpr std::size_t small = 100;
  std::vector<std::set<double>> classes(data.task == Task::classes ? data.classes : 1);
  for (Index edge = 0; edge < std::ssize(draws); ++edge) {
    if (!has_answer(data, edge)) continue;
    auto& own = classes[data.task == Task::classes ? data.labels.data<std::int32_t>()[edge] : 0];
    if (own.size() < small) own.insert(draws[edge]);
  }
  std::ranges::sort(classes, {}, [](const auto& own) {
    return std::tuple<std::size_t, const std::set<double>&>(own.size(), own);
  });
  std::map<double, Part> parts;
  for (const std::set<double>& own : classes) {
    if (own.size() == small) break;
    for (std::size_t turn = 0; const double draw : own) {
      parts.emplace(draw, parts_in_turn[turn++ % parts_in_turn.size()]);
    }
  }
  return parts;
}

Tensor split_of_labelled_edges(const Dataset& data, std::uint64_t seed) {
  const std::vector<double> draws = draws_of_pairs(data, seed);
  const std::map<double, Part> dealt = parts_of_small_classes(data, draws);
  std::vector<Part> split(draws.size(), Part::none);
  for (Index edge = 0; edge < std::ssize(draws); ++edge) {
    if (!has_answer(data, edge)) continue;
    const double draw = draws[edge];
    const Part drawn = draw < trained_fraction             ? Part::train
                       : draw < (1 + trained_fraction) / 2 ? Part::valid
                                                           : Part::test;
    split[edge] = dealt.contains(draw) ? dealt.at(draw) : drawn;
  }
  return Tensor::of(split);
}

/// 70 : 15 : 15, as nearly as equal times allow. The `times` rise.
std::vector<double> usual_cuts(const std::vector<double>& times) {
  std::vector<double> later;
  std::ranges::unique_copy(std::ranges::upper_bound(times, times.front()), times.end(),
                           std::back_inserter(later));
  if (later.size() < 2) return {times.back()};
  const auto place = [&](std::size_t percent) {
    return std::ranges::lower_bound(later, times[times.size() * percent / 100]) - later.begin();
  };
  const auto valid = std::min(place(70), std::ssize(later) - 2);
  return {later[valid], later[std::max(place(85), valid + 1)]};
}

}  // namespace

bool is_predicted(const Dataset& data, Index edge) {
  const std::vector<Relation>& relations = data.schema.relations;
  return relations.empty() || relations[listed_of(data).relation(edge)].is_predicted;
}

std::vector<double> draws_of_pairs(const Dataset& data, std::uint64_t seed) {
  std::vector<std::uint64_t> of_nodes(data.graph.nodes());
  parallel_for(data.graph.nodes(), 1 << 12, [&](Index node) {
    RandomKey key = random_key(seed, RandomUse::split);
    for (const char letter : data.nodes.id_of(node)) key = key[static_cast<unsigned char>(letter)];
    of_nodes[node] = key.bits();
  });
  const ListedEdges& edges = listed_of(data);
  std::vector<double> draws(edges.size());
  for (Index e = 0; e < edges.size(); ++e) {
    draws[e] = RandomKey(of_nodes[edges.sources[e]] + of_nodes[edges.targets[e]]).uniform();
  }
  return draws;
}

Tensor split_by_pairs(const Dataset& data, std::uint64_t seed) {
  return data.task == Task::link ? split_of_links(data, seed) : split_of_labelled_edges(data, seed);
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
  if (cuts.empty()) cuts = usual_cuts(known);
  const auto before = [&](double cut) {
    return std::ranges::lower_bound(known, cut) - known.begin();
  };
  const char* empty = before(cuts.front()) == 0 ? "training"
                      : cuts.size() > 1 && before(cuts.back()) <= before(cuts.front())
                          ? "validation"
                      : before(cuts.back()) == std::ssize(known) ? "the test"
                                                                 : nullptr;
  if (empty != nullptr) {
    throw InputError(
        fmt::format("the split by time leaves nothing for {}; give --split-at one or two "
                    "rising times within those of the column, and spelt as they are",
                    empty));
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
