#include "vicinal/graph/sampler.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

struct DrawnEdge {
  Index entry;
  float scale;
};

/// The edges of some nodes, one after another.
class EdgeDraws {
 public:
  EdgeDraws(const Csr& incoming, const SamplerOptions& options, const std::vector<Index>& fanouts)
      : offsets_(incoming.offsets.data<Index>()), options_(&options), fanouts_(&fanouts) {}

  void add(NodeId node, RandomKey key, Index time) {
    const Index first = offsets_[node];
    const Index degree = offsets_[node + 1] - first;
    const Index start = std::ssize(edges);
    const SamplerOptions& options = *options_;
    const Index fanout = fanouts_->front();
    // Floyd's draw takes the square of the fan-out, whatever the degree.
    if (options.relations || options.weights || options.times || options.replaces ||
        (fanout < degree && fanout > 64)) {
      add_by_priority(first, degree, key, time);
    } else {
      add_uniform(first, degree, fanout == all_neighbors ? degree : std::min(fanout, degree), key);
    }
    std::ranges::sort(std::span(edges).subspan(start), {}, &DrawnEdge::entry);
    ends.push_back(std::ssize(edges));
  }

  std::vector<DrawnEdge> edges;
  std::vector<Index> ends;

 private:
  struct Candidate {
    NodeId relation;
    double priority;
    Index entry;
  };

  void add_uniform(Index first, Index degree, Index count, RandomKey key) {
    const Index start = std::ssize(edges);
    const float scale = static_cast<float>(degree) / static_cast<float>(std::max<Index>(count, 1));
    for (Index last = degree - count; last < degree; ++last) {
      const Index entry = first + (count == degree ? last : key[last].below(last + 1));
      const bool is_taken = count < degree && std::ranges::count(std::span(edges).subspan(start),
                                                                 entry, &DrawnEdge::entry) > 0;
      edges.push_back({is_taken ? first + last : entry, scale});
    }
  }

  double weight_of(Index entry) const {
    return options_->weights ? options_->weights.data<float>()[entry] : 1;
  }

  /// The least of exponential waiting times are a draw without replacement (Efraimidis and
  /// Spirakis).
  void add_by_priority(Index first, Index degree, RandomKey key, Index time) {
    const auto* relations = options_->relations.data<NodeId>();
    const auto* times = options_->times.data<Index>();
    candidates_.clear();
    for (Index entry = first; entry < first + degree; ++entry) {
      if (!(weight_of(entry) > 0) || (times != nullptr && times[entry] > time)) continue;
      candidates_.push_back({relations != nullptr ? relations[entry] : 0,
                             -std::log1p(-key[entry - first].uniform()) / weight_of(entry), entry});
    }
    std::ranges::sort(candidates_, {}, [&](const Candidate& one) {
      const bool by_time = options_->takes_latest && times != nullptr;
      return std::tuple(one.relation, by_time ? ~times[one.entry] : 0, one.priority, one.entry);
    });
    for (auto next = candidates_.begin(); next != candidates_.end();) {
      const auto end = std::ranges::upper_bound(next, candidates_.end(), next->relation, {},
                                                &Candidate::relation);
      take({next, end}, key[-1 - next->relation]);
      next = end;
    }
  }

  /// Of one relation's.
  void take(std::span<const Candidate> candidates, RandomKey key) {
    const Index all = std::ssize(candidates);
    const Index fanout = (*fanouts_)[fanouts_->size() > 1 ? candidates.front().relation : 0];
    const bool replaces = options_->replaces && fanout != all_neighbors;
    const Index count = replaces ? fanout : fanout == all_neighbors ? all : std::min(fanout, all);
    const float scale = static_cast<float>(all) / static_cast<float>(std::max<Index>(count, 1));
    if (!replaces) {
      for (const Candidate& one : candidates.first(count)) edges.push_back({one.entry, scale});
      return;
    }
    if (options_->takes_latest) candidates = candidates.first(std::min(count, all));
    std::vector<double> sums;
    sums.reserve(candidates.size());
    for (const Candidate& one : candidates) {
      sums.push_back((sums.empty() ? 0 : sums.back()) + weight_of(one.entry));
    }
    for (Index i = 0; i < count; ++i) {
      const auto place =
          std::ranges::lower_bound(sums, key[i].uniform() * sums.back()) - sums.begin();
      edges.push_back({candidates[place].entry, scale});
    }
  }

  const Index* offsets_;
  const SamplerOptions* options_;
  const std::vector<Index>* fanouts_;
  std::vector<Candidate> candidates_;
};

/// Finds a node's place in a sample by open addressing, so that no array is as long as the graph.
class NodePlaces {
 public:
  /// With room for `more`.
  NodePlaces(Sample& sample, Index more)
      : sample_(sample), slots_(std::bit_ceil(2 * (sample.nodes.size() + more) + 1), -1) {
    if (std::ssize(sample.nodes) + more > std::numeric_limits<NodeId>::max()) {
      throw InputError("a sample has too many nodes; take fewer seeds or neighbours");
    }
    for (NodeId place = 0; const NodeId node : sample.nodes) {
      NodeId& slot = slot_of(node, root_of(place));
      if (slot < 0) slot = place;
      ++place;
    }
  }

  NodeId root_of(Index place) const { return sample_.roots.empty() ? 0 : sample_.roots[place]; }

  NodeId add(NodeId node, NodeId root) {
    NodeId& slot = slot_of(node, root);
    if (slot >= 0) return slot;
    sample_.nodes.push_back(node);
    if (!sample_.roots.empty()) sample_.roots.push_back(root);
    return slot = static_cast<NodeId>(sample_.nodes.size() - 1);
  }

 private:
  NodeId& slot_of(NodeId node, NodeId root) {
    for (std::uint64_t at = RandomKey(Index{root} << 32 | node).bits();; ++at) {
      NodeId& slot = slots_[at & (slots_.size() - 1)];
      if (slot < 0 || (sample_.nodes[slot] == node && root_of(slot) == root)) return slot;
    }
  }

  Sample& sample_;
  std::vector<NodeId> slots_;
};

void add_edges(Sample& sample, const std::vector<EdgeDraws>& drawn, const NodeId* sources) {
  Index count = 0;
  for (const EdgeDraws& block : drawn) count += std::ssize(block.edges);
  NodePlaces places(sample, count);
  for (const EdgeDraws& block : drawn) {
    for (Index e = 0; const Index end : block.ends) {
      const NodeId root = places.root_of(std::ssize(sample.offsets) - 1);
      for (; e < end; ++e) {
        sample.sources.push_back(places.add(sources[block.edges[e].entry], root));
        sample.entries.push_back(block.edges[e].entry);
        sample.scales.push_back(block.edges[e].scale);
      }
      sample.offsets.push_back(std::ssize(sample.sources));
    }
  }
}

}  // namespace

Sampler::Sampler(Csr incoming, SamplerOptions options)
    : incoming_(std::move(incoming)), options_(std::move(options)) {
  for (const auto& [values, dtype] : {std::pair(options_.relations, DType::int32),
                                      {options_.weights, DType::float32},
                                      {options_.times, DType::int64}}) {
    if (values && (values.size() != incoming_.entries() || values.dtype() != dtype)) {
      throw InputError("a sampler's relations, weights and times need a value for each edge");
    }
  }
  const auto relations = options_.relations.span<const NodeId>();
  const Index last = relations.empty() ? 0 : std::ranges::max(relations);
  for (const std::vector<Index>& hop : options_.fanouts) {
    if (hop.empty() || (hop.size() > 1 && std::ssize(hop) <= last) ||
        std::ranges::min(hop) < all_neighbors) {
      throw InputError(
          "each hop needs a fan-out, or one for each relation; give -1 for all neighbours");
    }
  }
}

Sample Sampler::operator()(std::span<const NodeId> seeds, RandomKey key,
                           std::span<const Index> times) const {
  for (const NodeId seed : seeds) {
    if (seed >= 0 && seed < incoming_.rows) continue;
    throw InputError(
        fmt::format("the seed {} is no node; give ids from 0 to {}", seed, incoming_.rows - 1));
  }
  if (times.size() != (options_.times ? seeds.size() : 0)) {
    throw InputError("seeds need a time if, and only if, the edges have one");
  }
  Sample sample{.nodes = {seeds.begin(), seeds.end()}, .hop_ends = {std::ssize(seeds)}};
  if (options_.is_disjoint || options_.times) {
    sample.roots.resize(seeds.size());
    std::iota(sample.roots.begin(), sample.roots.end(), 0);
  }
  constexpr Index block = 256;
  for (Index first = 0; const std::vector<Index>& fanouts : options_.fanouts) {
    const Index count = sample.hop_ends.back() - first;
    std::vector drawn(ceil_div(count, block), EdgeDraws(incoming_, options_, fanouts));
    parallel_attempts(count, block, [&](Index begin, Index end) {
      for (Index place = first + begin; place < first + end; ++place) {
        const NodeId node = sample.nodes[place];
        drawn[begin / block].add(node, key[node], times.empty() ? 0 : times[sample.roots[place]]);
      }
    });
    add_edges(sample, drawn, incoming_.indices.data<NodeId>());
    first += count;
    sample.hop_ends.push_back(std::ssize(sample.nodes));
  }
  return sample;
}

}  // namespace vicinal
