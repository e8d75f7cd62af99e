// The draw of one node's edges, as both devices make it.
#pragma once

#include <cmath>

#include "vicinal/core/random.hpp"
#include "vicinal/kernels/topology/kernels.hpp"

namespace vicinal {

inline constexpr Index all_neighbors = -1;

/// One hop from some nodes. Where relations or times order a row's entries, these arrays are in
/// that order.
struct Draws {
  const Index* offsets;
  const NodeId* relations;
  const float* weights;
  const Index* times;
  const Index* order;  ///< the entry at each place
  bool replaces;
  bool takes_latest;

  Index fanout = all_neighbors;
  const Index* fanouts = nullptr;  ///< of each relation, in place of that
  const NodeId* nodes = nullptr;
  const NodeId* roots = nullptr;
  const Index* root_times = nullptr;

  /// The edges of one relation into one node, and how many of them are drawn.
  struct Run {
    NodeId relation;
    Index first;
    Index length;
    Index candidates;  ///< those that have a chance
    Index count;
    bool replaces;
  };

  template <class Visit>
  VICINAL_HOST_DEVICE void each_run(Index i, const Visit& visit) const {
    if (nodes[i] < 0) return;
    const Index end = offsets[nodes[i] + 1];
    for (Index first = offsets[nodes[i]], length = 0; first < end; first += length) {
      const NodeId relation = relations != nullptr ? relations[first] : 0;
      length = relations == nullptr ? end - first : partition_point(end - first, [&](Index e) {
        return relations[first + e] == relation;
      });
      const Run run = run_of(i, relation, first, length);
      if (run.count > 0) visit(run);
    }
  }

  VICINAL_HOST_DEVICE Run run_of(Index i, NodeId relation, Index first, Index length) const {
    const Index most = fanouts != nullptr ? fanouts[relation] : fanout;
    if (times != nullptr) {
      length = partition_point(length,
                               [&](Index e) { return times[first + e] <= root_times[roots[i]]; });
      if (takes_latest && most != all_neighbors && length > most) {
        first += length - most;
        length = most;
      }
    }
    Index candidates = length;
    for (Index e = 0; weights != nullptr && e < length; ++e) {
      candidates -= weights[first + e] > 0 ? 0 : 1;
    }
    const bool repeats = replaces && most != all_neighbors && candidates > 0;
    const Index count = repeats || (most != all_neighbors && most < candidates) ? most : candidates;
    return {relation, first, length, candidates, count, repeats};
  }

  /// Writes places in the run. `scratch` has as much room as `places`.
  VICINAL_HOST_DEVICE void draw(const Run& run, RandomKey key, Index* places,
                                float* scratch) const {
    if (run.replaces) {
      for (Index k = 0; k < run.count; ++k) places[k] = draw_one(run, key[k]);
    } else if (weights != nullptr) {
      draw_by_weight(run, key, places, scratch);
    } else if (run.count < run.length && run.count <= 64) {
      draw_few(run, key, places);
    } else {
      // Each is taken with the chance that the rest must have.
      for (Index e = 0, k = 0; k < run.count; ++e) {
        if (run.count == run.length || key[e].below(run.length - e) < run.count - k) {
          places[k++] = e;
        }
      }
    }
  }

  /// Floyd's draw takes the square of the fan-out, whatever the degree.
  VICINAL_HOST_DEVICE static void draw_few(const Run& run, RandomKey key, Index* places) {
    for (Index k = 0; k < run.count; ++k) {
      const Index last = run.length - run.count + k;
      const Index place = key[k].below(last + 1);
      bool is_taken = false;
      for (Index j = 0; j < k; ++j) is_taken |= places[j] == place;
      places[k] = is_taken ? last : place;
    }
  }

  VICINAL_HOST_DEVICE Index draw_one(const Run& run, RandomKey key) const {
    if (weights == nullptr) return key.below(run.length);
    // Each takes the place of the one so far, with its share of the weight so far.
    Index drawn = 0;
    double total = 0;
    for (Index e = 0; e < run.length; ++e) {
      const float weight = weights[run.first + e];
      total += weight;
      if (key[e].uniform() * total < weight) drawn = e;
    }
    return drawn;
  }

  /// The least of exponential waiting times are a draw without replacement (Efraimidis and
  /// Spirakis). Their logarithms stay in range for any weights.
  VICINAL_HOST_DEVICE void draw_by_weight(const Run& run, RandomKey key, Index* places,
                                          float* waits) const {
    for (Index e = 0, k = 0, longest = 0; e < run.length; ++e) {
      const float weight = weights[run.first + e];
      if (!(weight > 0)) continue;
      const float wait = logf(-log1pf(-static_cast<float>(key[e].uniform()))) - logf(weight);
      if (k == run.count && !(wait < waits[longest])) continue;
      const Index slot = k < run.count ? k++ : longest;
      places[slot] = e;
      waits[slot] = wait;
      for (Index j = 0; k == run.count && j < k; ++j) {
        if (waits[j] > waits[longest]) longest = j;
      }
    }
  }
};

/// For each node.
struct CountDraws {
  Draws draws;
  Index* counts;

  VICINAL_HOST_DEVICE void operator()(Index i) const {
    Index count = 0;
    draws.each_run(i, [&](const Draws::Run& run) { count += run.count; });
    counts[i] = count;
  }
};

/// The lists of some drawn edges.
struct DrawnLists {
  NodeId* sources;
  NodeId* targets;
  Index* entries;
  NodeId* relations;
  float* scales;
  float* shares;

  VICINAL_HOST_DEVICE void pad(Index e) const {
    if (sources != nullptr) sources[e] = -1;
    entries[e] = targets[e] = relations[e] = -1;
    scales[e] = shares[e] = 0;
  }
};

/// For each node, and for each edge that may be padding. The sources are not yet known.
struct WriteDraws {
  Draws draws;
  const Index* key;  ///< null where all are taken
  Index nodes;
  NodeId first_target;
  const Index* starts;  ///< of each node's edges, and their end
  Index room;
  DrawnLists to;

  VICINAL_HOST_DEVICE void operator()(Index i) const {
    if (i < room && i >= starts[nodes]) to.pad(i);
    if (i >= nodes) return;
    Index at = starts[i];
    if (starts[i + 1] > room) {
      while (at < room) to.pad(at++);
      return;
    }
    const RandomKey own = RandomKey(key != nullptr ? *key : 0)[draws.nodes[i]];
    draws.each_run(i, [&](const Draws::Run& run) {
      draws.draw(run, own[run.relation], to.entries + at, to.scales + at);
      for (const Index end = at + run.count; at < end; ++at) {
        const Index place = run.first + to.entries[at];
        to.entries[at] = draws.order != nullptr ? draws.order[place] : place;
        to.targets[at] = static_cast<NodeId>(first_target + i);
        to.relations[at] = run.relation;
        to.shares[at] = 1 / static_cast<float>(run.count);
        to.scales[at] = static_cast<float>(run.candidates) / static_cast<float>(run.count);
      }
    });
  }
};

/// For each place in a hop's room. Its edges follow those of the hops before without a gap, so that
/// the targets rise, and all padding comes last.
struct AppendDraws {
  DrawnLists from;
  const Index* length;
  Index room;
  DrawnLists to;
  Index* starts;  ///< of this hop, and of the next, which is written
  Index later_room;

  VICINAL_HOST_DEVICE void operator()(Index e) const {
    const Index count = *length < room ? *length : room;
    if (e == 0) starts[1] = starts[0] + count;
    if (e >= room) return;
    const Index at = starts[0] + e;
    if (e >= count) return to.pad(at + later_room);
    to.sources[at] = from.sources[e];
    to.targets[at] = from.targets[e];
    to.entries[at] = from.entries[e];
    to.relations[at] = from.relations[e];
    to.scales[at] = from.scales[e];
    to.shares[at] = from.shares[e];
  }
};

}  // namespace vicinal
