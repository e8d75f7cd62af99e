#include "vicinal/graph/split.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/radix_sort.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/graph/labels.hpp"

namespace vicinal {
namespace {

using Strata = std::vector<std::int32_t>;

/// Nodes that have none of the labels form a stratum of their own.
Strata rarest_labels(ConstMatrix labels, const std::vector<NodeId>& nodes) {
  std::vector<Index> counts(labels.columns);
  for (const NodeId node : nodes) {
    for (Index c = 0; c < labels.columns; ++c) counts[c] += labels.row(node)[c] > 0 ? 1 : 0;
  }
  Strata strata(labels.rows, -1);
  for (const NodeId node : nodes) {
    std::int32_t& rarest = strata[node];
    for (std::int32_t c = 0; c < labels.columns; ++c) {
      if (labels.row(node)[c] > 0 && (rarest < 0 || counts[c] < counts[rarest])) rarest = c;
    }
  }
  return strata;
}

Strata quantiles(ConstMatrix labels, std::vector<NodeId> nodes) {
  std::ranges::stable_sort(nodes, {}, [&](NodeId node) { return labels.row(node)[0]; });
  const Index size = round_up(ceil_div(std::ssize(nodes), 10), 5);
  Strata strata(labels.rows);
  for (Index place = 0; const NodeId node : nodes) {
    strata[node] = static_cast<std::int32_t>(place++ / size);
  }
  return strata;
}

Strata strata_of(const Labels& labels, const std::vector<NodeId>& nodes) {
  if (labels.task == Task::multilabel) return rarest_labels(labels.values.matrix(), nodes);
  if (labels.task == Task::regression) return quantiles(labels.values.matrix(), nodes);
  const auto classes = labels.values.span<const std::int32_t>();
  return {classes.begin(), classes.end()};
}

}  // namespace

Tensor checked_split(Tensor split, const Tensor& labels, const Path& path, const Nodes& nodes) {
  if (split.shape() != Shape{labels.shape().front()}) {
    fail_in(path, fmt::format("its shape is {}; give each of {} nodes a part",
                              to_string(split.shape()), labels.shape().front()));
  }
  for (Index node = 0; const Part part : split.span<const Part>()) {
    if (part < Part::none || part > Part::test) {
      fail_in(path, fmt::format("node {} has {}; use 0 for train, 1 for valid, 2 for test or -1",
                                node, static_cast<int>(part)));
    }
    if (part != Part::none && !is_labelled(labels, node)) {
      fail_in(path, fmt::format("{} has no label; label it, take it out of the split, or add "
                                "--unlabelled none if -1 or NA is a class",
                                with_noun(nodes, node)));
    }
    ++node;
  }
  return split;
}

Tensor stratified_split(const Labels& labels, std::uint64_t seed) {
  std::vector<Part> split(labels.values.shape().front(), Part::none);
  std::vector<NodeId> nodes;
  for (NodeId node = 0; node < std::ssize(split); ++node) {
    if (is_labelled(labels.values, node)) nodes.push_back(node);
  }
  const Strata strata = strata_of(labels, nodes);
  const RandomKey key = random_key(seed, RandomUse::split);
  std::vector<std::tuple<std::int32_t, std::uint32_t, NodeId>> shuffled;
  shuffled.reserve(nodes.size());
  for (const NodeId node : nodes) shuffled.emplace_back(strata[node], key.word(node), node);
  radix_sort(shuffled, [](const auto& one) {
    const std::uint32_t stratum = static_cast<std::uint32_t>(std::get<0>(one)) ^ 1U << 31U;
    return std::uint64_t{stratum} << 32U | std::get<1>(one);
  });

  std::int32_t dealing = 0;
  std::size_t turn = 0;
  for (const auto& [stratum, rank, node] : shuffled) {
    if (stratum != dealing) turn = 0;
    dealing = stratum;
    split[node] = parts_in_turn[turn++ % parts_in_turn.size()];
  }
  return Tensor::of(split);
}

Index count_part(const Tensor& split, Part part) {
  return std::ranges::count(split.span<const Part>(), part);
}

}  // namespace vicinal
