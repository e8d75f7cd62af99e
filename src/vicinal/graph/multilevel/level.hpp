// A graph at one level of coarseness. Each rank has a range of its rows, and a few numbers for
// every node. No step depends on those ranges or on the threads, and so neither does the partition.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/graph.hpp"

namespace vicinal::multilevel {

/// All nodes together weigh as much as all edges.
inline Index load_of(const Graph& graph, Index node) {
  return graph.in_degree(node) + std::max<Index>(graph.edges() / graph.nodes(), 1);
}

/// Undirected, with weights on its nodes and its edges.
struct Level {
  Communicator* ranks;
  std::vector<Index> loads;    ///< of every node
  std::vector<NodeId> starts;  ///< each rank's first row, and then the end
  Csr rows;  ///< this rank's. An edge's value is the cost of cutting it, a whole number.
  bool is_finest = false;

  /// The ranks make theirs together, and each reads its own rows alone.
  static Level of(Communicator& ranks, const Graph& graph);

  Index nodes() const { return std::ssize(loads); }
  NodeId first() const { return starts[ranks->rank()]; }
  Index total_load() const { return std::reduce(loads.begin(), loads.end()); }

  /// Each of `count` clusters becomes a node. Nodes of the cluster -1 are left out.
  Level contracted(const std::vector<NodeId>& clusters, Index count) const;
  /// All of it, for a rank that goes on alone.
  Level gathered(Communicator& alone) const;

  /// What `find(row, list)` adds for this rank's rows, and for those of the others, in the order of
  /// the rows. Each block of them has a `find` of its own, from `make`.
  template <class T, class Make>
  std::vector<T> list(const Make& make) const {
    constexpr Index block = 2048;
    std::vector<std::vector<T>> lists(ceil_div(rows.rows, block));
    parallel_attempts(rows.rows, block, [&](Index begin, Index end) {
      auto find = make();
      for (Index row = begin; row < end; ++row) {
        find(static_cast<NodeId>(row), lists[begin / block]);
      }
    });
    std::vector<T> own;
    for (const std::vector<T>& part : lists) own.insert(own.end(), part.begin(), part.end());
    return ranks->concatenate(std::move(own));
  }
};

/// Sums weights by key, and lists the keys in the order in which they came.
class Tally {
 public:
  struct Entry {
    NodeId key;
    std::uint32_t slot;
    Index sum;
  };

  /// Empties it, for at most so many keys.
  void reset(Index most) {
    for (const Entry& entry : entries()) slots_[entry.slot] = 0;
    count_ = 0;
    const std::size_t size = std::bit_ceil<std::size_t>(4 * most + 2);
    shift_ = 32 - std::countr_zero(size);
    if (size <= slots_.size()) return;
    slots_.resize(size);
    entries_.resize(size / 4 + 1);
  }

  void add(NodeId key, Index weight) {
    std::uint32_t slot = static_cast<std::uint32_t>(key) * 0x9e3779b9U >> shift_;
    while (slots_[slot] != 0 && entries_[slots_[slot] - 1].key != key) {
      slot = (slot + 1) & ~0U >> shift_;
    }
    if (slots_[slot] != 0) {
      entries_[slots_[slot] - 1].sum += weight;
      return;
    }
    entries_[count_] = {key, slot, weight};
    slots_[slot] = ++count_;
  }

  std::span<const Entry> entries() const { return std::span(entries_).first(count_); }

 private:
  std::vector<std::uint32_t> slots_;  ///< places among the entries, from 1
  std::vector<Entry> entries_;
  std::uint32_t count_ = 0;
  int shift_ = 31;
};

}  // namespace vicinal::multilevel
