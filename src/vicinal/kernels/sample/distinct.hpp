// Gives the nodes that a hop has met their places in a sample, in the order in which they were
// first met. A hash table finds them, so that no array is as long as the graph.
#pragma once

#include <atomic>

#include "vicinal/core/random.hpp"

namespace vicinal {

/// The nodes that have places, and then the source of each new edge. A node is another one for each
/// root.
struct MetNodes {
  static constexpr unsigned free_slot = ~0U;

  const NodeId* known;
  const NodeId* roots;
  Index known_count;
  const NodeId* sources;
  const NodeId* targets;  ///< places among those known
  unsigned* table;        ///< the first position of each
  Index table_size;       ///< a power of two
  unsigned* slots;        ///< of each source

  VICINAL_HOST_DEVICE NodeId node(Index at) const {
    return at < known_count ? known[at] : sources[at - known_count];
  }
  VICINAL_HOST_DEVICE NodeId root(Index at) const {
    return roots == nullptr ? 0 : roots[at < known_count ? at : targets[at - known_count]];
  }
};

/// For each position.
struct ClaimSlots {
  MetNodes met;

  /// Gives what was there.
  VICINAL_HOST_DEVICE static unsigned swap_if(unsigned& slot, unsigned expected, unsigned desired) {
#ifdef __CUDA_ARCH__
    return atomicCAS(&slot, expected, desired);
#else
    std::atomic_ref(slot).compare_exchange_strong(expected, desired, std::memory_order_relaxed);
    return expected;
#endif
  }

  VICINAL_HOST_DEVICE static void lower(unsigned& slot, unsigned seen, unsigned own) {
#ifdef __CUDA_ARCH__
    if (own < seen) atomicMin(&slot, own);
#else
    while (own < seen && !std::atomic_ref(slot).compare_exchange_weak(seen, own)) {
    }
#endif
  }

  VICINAL_HOST_DEVICE void operator()(Index at) const {
    const NodeId node = met.node(at);
    if (node < 0) return;
    const NodeId root = met.root(at);
    const auto own = static_cast<unsigned>(at);
    for (std::uint64_t next = RandomKey(Index{root} << 32 | node).bits();; ++next) {
      const auto slot = static_cast<unsigned>(next & (met.table_size - 1));
      const unsigned seen = swap_if(met.table[slot], MetNodes::free_slot, own);
      if (seen != MetNodes::free_slot) {
        if (met.node(seen) != node || met.root(seen) != root) continue;
        lower(met.table[slot], seen, own);
      }
      if (at >= met.known_count) met.slots[at - met.known_count] = slot;
      return;
    }
  }
};

/// For each source: 1 if its node is new there.
struct MarkNew {
  MetNodes met;
  Index* marks;

  VICINAL_HOST_DEVICE void operator()(Index e) const {
    marks[e] = met.sources[e] >= 0 && met.table[met.slots[e]] == met.known_count + e ? 1 : 0;
  }
};

/// For each source, and for each node of the longer list.
struct PlaceNodes {
  MetNodes met;
  Index edges;
  const Index* new_before;  ///< each source, and their end
  Index room;               ///< for new nodes

  NodeId* places;
  NodeId* nodes;
  NodeId* roots;

  VICINAL_HOST_DEVICE void operator()(Index i) const {
    const Index known = met.known_count;
    if (i < known) {
      write(i, met.node(i), met.root(i));
    } else if (i < known + room && i - known >= new_before[edges]) {
      write(i, -1, -1);
    }
    if (i >= edges) return;
    places[i] = -1;
    if (met.sources[i] < 0) return;
    const Index first = met.table[met.slots[i]];
    const Index place = first < known ? first : known + new_before[first - known];
    if (place >= known + room) return;
    places[i] = static_cast<NodeId>(place);
    if (first == known + i) write(place, met.node(first), met.root(first));
  }

  VICINAL_HOST_DEVICE void write(Index place, NodeId node, NodeId root) const {
    nodes[place] = node;
    if (roots != nullptr) roots[place] = root;
  }
};

}  // namespace vicinal
