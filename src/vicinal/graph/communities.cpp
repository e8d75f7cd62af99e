#include "vicinal/graph/communities.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <utility>

#include "vicinal/graph/label_round.hpp"

namespace vicinal {
namespace {

// Communities of up to tens of thousands of nodes have settled by then.
constexpr int rounds = 24;

NodeId choose_label(const LabelRound& round, Index node) {
  const int voters = round.voters(node);
  if (voters == 0) return round.labels[node];
  std::array<NodeId, LabelRound::most_voters> votes{};
  votes.fill(-1);
  for (int voter = 0; voter < voters; ++voter) votes[voter] = round.vote(node, voter);
  Index best = std::numeric_limits<Index>::min();
  for (int voter = 0; voter < voters; ++voter) {
    int count = 0;
#pragma omp simd reduction(+ : count)
    for (int other = 0; other < LabelRound::most_voters; ++other) {
      count += votes[other] == votes[voter] ? 1 : 0;
    }
    best = std::max(best, round.score(node, votes[voter], count, voters));
  }
  return LabelRound::label_of(best);
}

void run_round(Context& context, const LabelRound& round) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run_round(context, round);
  }
  for (Index node = 0; node < round.nodes; ++node) {
    round.volumes[round.labels[node]] += round.graph.length(node);
  }
  vectorized_blocks(context.simd(), round.nodes, 1024, [&](Index begin, Index end) {
    for (Index node = begin; node < end; ++node) {
      round.next_labels[node] = choose_label(round, node);
    }
  });
}

Tensor numbers_up_to(Index count) {
  Tensor numbers = Tensor::host(DType::int32, {count});
  parallel_for(count, 1 << 16,
               [all = numbers.data<NodeId>()](Index i) { all[i] = static_cast<NodeId>(i); });
  return numbers;
}

}  // namespace

Tensor find_communities(Context& context, const Csr& matrix) {
  Tensor labels = numbers_up_to(matrix.rows);
  if (matrix.entries() == 0) return labels;

  labels = context.to_device(labels);
  Tensor next = context.empty(labels.layout());
  const Tensor offsets = context.to_device(matrix.offsets);
  const Tensor indices = context.to_device(matrix.indices);
  const Tensor volumes = context.empty(Layout::contiguous(DType::int64, {matrix.rows}));
  for (int round = 0; round < rounds; ++round) {
    context.fill(volumes.storage(), std::byte{0});
    run_round(context, {.graph = {offsets.data<Index>(), indices.data<NodeId>()},
                        .nodes = matrix.rows,
                        .edges = matrix.entries(),
                        .key = RandomKey(round),
                        .labels = labels.data<NodeId>(),
                        .next_labels = next.data<NodeId>(),
                        .volumes = volumes.data<Index>()});
    std::swap(labels, next);
  }
  return context.download(labels);
}

std::vector<NodeId> order_by_community(const Tensor& labels) {
  const Index rows = labels.size();
  const Tensor nodes = numbers_up_to(rows);
  const Csr members =
      make_csr(rows, rows, {labels.span<const NodeId>(), nodes.span<const NodeId>()});
  const auto order = members.indices.span<const NodeId>();
  return {order.begin(), order.end()};
}

double locality(const Csr& matrix, const std::vector<NodeId>& order, Index reach) {
  const Tensor inverse = Tensor::host(DType::int32, {std::ssize(order)});
  auto* places = inverse.data<NodeId>();
  parallel_for(std::ssize(order), 1 << 16,
               [&](Index place) { places[order[place]] = static_cast<NodeId>(place); });
  const auto place_of = [&](Index row) { return order.empty() ? row : places[row]; };

  const auto offsets = matrix.offsets.span<const Index>();
  const auto indices = matrix.indices.span<const NodeId>();
  constexpr int samples = 1 << 13;
  int near = 0;
  for (int sample = 0; sample < samples && !indices.empty(); ++sample) {
    const auto entry = static_cast<Index>(RandomKey(sample).bits() % indices.size());
    const Index row = std::ranges::upper_bound(offsets, entry) - offsets.begin() - 1;
    near += std::abs(place_of(row) - place_of(indices[entry])) <= reach ? 1 : 0;
  }
  return static_cast<double>(near) / samples;
}

}  // namespace vicinal
