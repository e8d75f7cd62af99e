#include "vicinal/graph/multilevel/clusters.hpp"

#include <algorithm>

#include "vicinal/graph/listed_edges.hpp"

namespace vicinal::multilevel {
namespace {

constexpr int most_rounds = 8;
/// The nodes of one turn choose at once, and so do not see each other's choice.
constexpr std::uint32_t turns = 4;
constexpr int voters = 16;

struct Choice {
  NodeId node;
  NodeId label;
};

class Propagation {
 public:
  Propagation(const Level& level, Index most_load)
      : level_(&level),
        edges_(view_of(level.rows)),
        most_load_(most_load),
        labels_(all_up_to(level.nodes())),
        loads_(level.loads),
        count_(level.nodes()) {}

  Index count() const { return count_; }

  void run_round(RandomKey key) {
    for (std::uint32_t turn = 0; turn < turns; ++turn) {
      // Eight at a time, so that their edges are read in one run.
      const auto takes_part = [&](NodeId node) { return key.word(node / 8) % turns == turn; };
      for (const Choice choice : choices(key, takes_part, most_load_)) {
        // Where a cluster has emptied, two nodes would swap their labels.
        if (choice.label != labels_[choice.node] && loads_[choice.label] > 0) {
          join(choice.node, choice.label);
        }
      }
    }
  }

  /// Nodes without edges, and those around a cluster that is full, would stay alone at every level.
  /// So those that wish for the same cluster form others.
  void pair_off(RandomKey key) {
    const auto is_alone = [&](NodeId node) { return loads_[labels_[node]] == level_->loads[node]; };
    std::vector<NodeId> open(level_->nodes() + 1, -1);
    for (const auto [node, wish] : choices(key, is_alone, std::numeric_limits<Index>::max() / 2)) {
      NodeId& label = open[wish == labels_[node] ? level_->nodes() : wish];
      if (label < 0 || !join(node, label)) label = labels_[node];
    }
  }

  Clusters numbered() && {
    std::vector<NodeId> numbers(labels_.size(), -1);
    NodeId count = 0;
    for (NodeId& label : labels_) {
      if (numbers[label] < 0) numbers[label] = count++;
      label = numbers[label];
    }
    return {std::move(labels_), count};
  }

 private:
  bool join(NodeId node, NodeId label) {
    const Index load = level_->loads[node];
    if (loads_[label] + load > most_load_) return false;
    loads_[labels_[node]] -= load;
    if (loads_[labels_[node]] == 0) --count_;
    loads_[labels_[node] = label] += load;
    return true;
  }

  /// For each node that takes part: the label of most of its neighbours, among clusters with room.
  template <class TakesPart>
  std::vector<Choice> choices(RandomKey key, const TakesPart& takes_part, Index most_load) const {
    return level_->list<Choice>([&] {
      return [&, tally = Tally(), first = level_->first()](NodeId row,
                                                           std::vector<Choice>& list) mutable {
        const NodeId node = first + row;
        if (takes_part(node)) {
          list.push_back({node, choose(row, key.word(~node), most_load, tally)});
        }
      };
    });
  }

  NodeId choose(NodeId row, std::uint32_t salt, Index most_load, Tally& tally) const {
    const NodeId node = level_->first() + row;
    const NodeId own = labels_[node];
    const Index heaviest = most_load - level_->loads[node];
    // The label is its low half, turned so that ties fall at random. A branch here would double the
    // time.
    Index best = 0;
    const auto consider = [&](NodeId label, Index votes) {
      const Index limit = label == own ? std::numeric_limits<Index>::max() : heaviest;
      votes = std::min<Index>(votes, std::numeric_limits<NodeId>::max());
      best =
          std::max(best, votes * static_cast<Index>(loads_[label] <= limit) << 32 | (label ^ salt));
    };
    if (const Index length = edges_.length(row); length <= voters || level_->is_finest) {
      poll(row, salt, consider);
    } else {
      tally.reset(length);
      for (Index e = edges_.offsets[row]; e < edges_.offsets[row + 1]; ++e) {
        tally.add(labels_[edges_.indices[e]], static_cast<Index>(edges_.values[e]));
      }
      for (const Tally::Entry& entry : tally.entries()) consider(entry.key, entry.sum);
    }
    return best >> 32 == 0 ? own : static_cast<NodeId>(best ^ salt);
  }

  /// A few edges are counted soonest by comparing all pairs. They stand for the rest where all
  /// weigh about the same.
  template <class Consider>
  void poll(NodeId row, std::uint32_t salt, const Consider& consider) const {
    const Index count = std::min<Index>(edges_.length(row), voters);
    const Index span = std::max<Index>(edges_.length(row), voters);
    const Index start = span * (salt & 0xffff) >> 16;
    std::array<NodeId, voters> labels{};
    std::array<std::int32_t, voters> votes{};
    for (Index i = 0; i < count; ++i) {
      const Index e = edges_.offsets[row] + (i * span + start) / voters;
      labels[i] = labels_[edges_.indices[e]];
      votes[i] = static_cast<std::int32_t>(edges_.values[e]);
    }
    std::array<std::int32_t, voters> sums{};
    for (Index i = 0; i < count; ++i) {
#pragma omp simd
      for (int j = 0; j < voters; ++j) sums[j] += votes[i] & (labels[j] == labels[i] ? -1 : 0);
    }
    for (Index i = 0; i < count; ++i) consider(labels[i], sums[i]);
  }

  const Level* level_;
  CsrView edges_;
  Index most_load_;
  std::vector<NodeId> labels_;
  std::vector<Index> loads_;  ///< by label
  Index count_;
};

}  // namespace

Clusters find_clusters(const Level& level, Index most_load, RandomKey key) {
  Propagation propagation(level, most_load);
  for (int round = 0; round < most_rounds; ++round) {
    const Index before = propagation.count();
    propagation.run_round(key[round]);
    if (10 * propagation.count() > 7 * before) break;
  }
  if (2 * propagation.count() > level.nodes()) propagation.pair_off(key[-1]);
  return std::move(propagation).numbered();
}

}  // namespace vicinal::multilevel
