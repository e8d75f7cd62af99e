#include "vicinal/graph/multilevel/refine.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ranges>

#include "vicinal/graph/parts.hpp"

namespace vicinal::multilevel {
namespace {

/// Refining ends after so many steps that did not spare one part in `progress` of the cut,
constexpr int patience = 6;
constexpr Index progress = 300;
/// or once it has looked at each edge so many times on average.
constexpr Index most_passes = 3;
/// A node that goes where it has no neighbour starts an island, whose halo its cut understates.
constexpr float island_cost = 4;

struct Move {
  NodeId node;
  NodeId to;
  float gain;
};

/// A node's edges into its own part, and into the other part that has most.
struct Pull {
  float own = 0;
  float other = 0;
  NodeId to = -1;
  std::uint32_t cut = 0;
};

class Refiner {
 public:
  Refiner(const Level& level, std::vector<NodeId> parts, std::vector<Index> limits)
      : level_(&level),
        edges_(view_of(level.rows)),
        first_(level.first()),
        parts_(std::move(parts)),
        room_(std::move(limits)),
        pulls_(level.rows.rows),
        is_stale_(level.nodes(), 1),
        is_locked_(level.nodes()),
        proposal_of_(level.nodes(), -1) {
    for (Index node = 0; node < level.nodes(); ++node) room_[parts_[node]] -= level.loads[node];
  }

  Parts run() && {
    Score best = look();
    const Index most_work = most_passes * work_ + (1 << 16);
    std::vector<Move> undoing;
    Score now = best;
    for (int idle = 0; idle < patience && (work_ < most_work || best.overload > 0); ++idle) {
      // A node that is too heavy for any part must not hold up the rest.
      if (now.overload == 0 || idle % 4 == 3) now = after(best_moves(), undoing);
      if (now.overload > 0) now = after(balancing_moves(), undoing);
      if (now >= best) continue;
      if (now.overload < best.overload || now.cut < best.cut - best.cut / progress) idle = -1;
      best = now;
      undoing.clear();
    }
    for (const Move move : std::views::reverse(undoing)) parts_[move.node] = move.to;
    return {std::move(parts_), best};
  }

 private:
  Score look() {
    std::atomic<Index> change = 0;
    std::atomic<Index> work = 0;
    parallel_blocks(level_->rows.rows, 2048, [&](Index begin, Index end) {
      std::vector<Index> sums(room_.size());
      Index own_change = 0;
      Index own_work = 0;
      for (Index row = begin; row < end; ++row) {
        if (is_stale_[first_ + row] == 0) continue;
        const Pull pull = pull_on(row, sums);
        own_change += Index{pull.cut} - std::exchange(pulls_[row], pull).cut;
        own_work += edges_.length(row);
      }
      change += own_change;
      work += own_work;
    });
    std::ranges::fill(is_stale_, 0);
    cut_ += level_->ranks->sum(change.load());
    work_ += level_->ranks->sum(work.load());
    Score score{.cut = cut_};
    for (const Index room : room_) score.overload -= std::min<Index>(room, 0);
    return score;
  }

  /// `sums` are zeros before and after.
  Pull pull_on(Index row, std::vector<Index>& sums) const {
    const NodeId own = parts_[first_ + row];
    const Index begin = edges_.offsets[row];
    const Index end = edges_.offsets[row + 1];
    Index inside = 0;
    Index cut = 0;
    std::pair<Index, NodeId> best(0, -1);
    for (Index e = begin; e < end; ++e) {
      const NodeId part = parts_[edges_.indices[e]];
      const auto weight = static_cast<Index>(edges_.values[e]);
      if (part == own) {
        inside += weight;
        continue;
      }
      cut += weight;
      // Ties go to the next part, so that they favour none.
      best = std::max(best, {sums[part] += weight,
                             part < own ? part + static_cast<NodeId>(sums.size()) : part});
    }
    if (cut > 0 && std::ssize(sums) <= 4 * (end - begin)) {
      std::ranges::fill(sums, 0);
    } else if (cut > 0) {
      for (Index e = begin; e < end; ++e) sums[parts_[edges_.indices[e]]] = 0;
    }
    return {static_cast<float>(inside), static_cast<float>(best.first),
            cut > 0 ? best.second % static_cast<NodeId>(sums.size()) : -1,
            static_cast<std::uint32_t>(cut)};
  }

  /// A move stands if it loses nothing once its neighbours' better ones are made.
  std::vector<Move> best_moves() {
    const float bearable = level_->is_finest ? 0.25F : 0.5F;
    const std::vector<Move> proposed = level_->list<Move>([&] {
      return [&](NodeId row, std::vector<Move>& list) {
        const Pull pull = pulls_[row];
        if (pull.to < 0 || is_locked_[first_ + row] != 0) return;
        if (pull.own - pull.other < bearable * pull.own) {
          list.push_back({first_ + row, pull.to, pull.other - pull.own});
        }
      };
    });
    for (NodeId i = 0; const Move move : proposed) proposal_of_[move.node] = i++;
    std::vector<Move> moves = level_->list<Move>([&] {
      return [&](NodeId row, std::vector<Move>& list) {
        const NodeId place = proposal_of_[first_ + row];
        if (place >= 0 && gain_after_others(proposed, proposed[place]) >= 0) {
          list.push_back(proposed[place]);
        }
      };
    });
    for (const Move move : proposed) proposal_of_[move.node] = -1;
    std::ranges::fill(is_locked_, 0);
    for (const Move move : moves) {
      is_locked_[move.node] = 1;
      shift_load(move);
    }
    return moves;
  }

  Index gain_after_others(const std::vector<Move>& proposed, Move move) const {
    const auto rank = [](Move of) {
      return std::pair(of.gain, static_cast<std::uint32_t>(of.node) * 0x9e3779b9U);
    };
    const NodeId from = parts_[move.node];
    Index gain = 0;
    for (Index e = edges_.offsets[move.node - first_]; e < edges_.offsets[move.node - first_ + 1];
         ++e) {
      const NodeId other = edges_.indices[e];
      const NodeId place = proposal_of_[other];
      const NodeId part =
          place >= 0 && rank(proposed[place]) > rank(move) ? proposed[place].to : parts_[other];
      gain += static_cast<Index>(edges_.values[e]) *
              ((part == move.to ? 1 : 0) - (part == from ? 1 : 0));
    }
    return gain;
  }

  /// What a node of a part that is too heavy gains for its load. Without a `to` it goes wherever
  /// there is most room.
  Move way_out(NodeId row) const {
    const Pull pull = pulls_[row];
    const Index load = level_->loads[first_ + row];
    const bool follows = pull.to >= 0 && room_[pull.to] >= load;
    return {first_ + row, follows ? pull.to : -1,
            (follows ? pull.other - pull.own : -island_cost * pull.own) / static_cast<float>(load)};
  }

  /// The nodes that lose least for their load leave the parts that are too heavy.
  std::vector<Move> balancing_moves() {
    // Only the grades of loss that hold enough load need be sorted.
    constexpr int grades = 64;
    const auto grade_of = [&](Move move) {
      // Two to each power of two, from 2^-24.
      const int grade =
          move.gain >= 0
              ? 0
              : static_cast<int>(std::bit_cast<std::uint32_t>(-move.gain) >> 22) - 2 * 127 + 48;
      return parts_[move.node] * grades + std::clamp(grade, 0, grades - 1);
    };
    const auto must_shed = [&](NodeId row) { return room_[parts_[first_ + row]] < 0; };
    std::vector<Index> loads(room_.size() * grades);
    for (NodeId row = 0; row < level_->rows.rows; ++row) {
      if (must_shed(row)) loads[grade_of(way_out(row))] += level_->loads[first_ + row];
    }
    loads = combine_each(*level_->ranks, std::move(loads));
    for (auto part = loads.begin(); part != loads.end(); part += grades) {
      std::exclusive_scan(part, part + grades, part, Index{0});
    }
    std::vector<Move> offers = level_->list<Move>([&] {
      return [&](NodeId row, std::vector<Move>& list) {
        if (!must_shed(row)) return;
        const Move move = way_out(row);
        if (loads[grade_of(move)] < -2 * room_[parts_[move.node]]) list.push_back(move);
      };
    });
    std::ranges::stable_sort(offers, std::greater(), &Move::gain);
    std::vector<Move> moves;
    for (Move move : offers) {
      if (room_[parts_[move.node]] >= 0) continue;
      if (move.to < 0) {
        move.to = static_cast<NodeId>(std::ranges::max_element(room_) - room_.begin());
      }
      if (room_[move.to] < level_->loads[move.node]) continue;
      shift_load(move);
      moves.push_back(move);
    }
    return moves;
  }

  void shift_load(Move move) {
    room_[parts_[move.node]] += level_->loads[move.node];
    room_[move.to] -= level_->loads[move.node];
  }

  /// Of moves whose load has been shifted.
  Score after(const std::vector<Move>& moves, std::vector<Move>& undoing) {
    for (const Move move : moves) {
      undoing.push_back({move.node, std::exchange(parts_[move.node], move.to), 0});
    }
    const auto mark = [&](NodeId node) {
      std::atomic_ref(is_stale_[node]).store(1, std::memory_order_relaxed);
    };
    parallel_for(std::ssize(moves), 1024, [&](Index i) {
      const Index row = moves[i].node - first_;
      if (row < 0 || row >= level_->rows.rows) return;
      mark(moves[i].node);
      for (Index e = edges_.offsets[row]; e < edges_.offsets[row + 1]; ++e) mark(edges_.indices[e]);
    });
    if (level_->ranks->size() > 1) share_marks(*level_->ranks);
    return look();
  }

  void share_marks(Communicator& ranks) {
    std::vector<std::span<const std::uint8_t>> theirs;
    theirs.reserve(ranks.size());
    for (int peer = 0; peer < ranks.size(); ++peer) {
      theirs.emplace_back(is_stale_.data() + level_->starts[peer],
                          is_stale_.data() + level_->starts[peer + 1]);
    }
    for (const std::vector<std::uint8_t>& marks : ranks.all_to_all(theirs)) {
      std::transform(marks.begin(), marks.end(), is_stale_.begin() + first_,
                     is_stale_.begin() + first_, std::bit_or());
    }
  }

  const Level* level_;
  CsrView edges_;
  NodeId first_;
  std::vector<NodeId> parts_;
  std::vector<Index> room_;  ///< by part
  std::vector<Pull> pulls_;  ///< by own row
  std::vector<std::uint8_t> is_stale_;
  std::vector<std::uint8_t> is_locked_;  ///< it has just moved, and would move back
  std::vector<NodeId> proposal_of_;
  Index cut_ = 0;
  Index work_ = 0;  ///< in edges that were looked at
};

}  // namespace

Parts refined(const Level& level, std::vector<NodeId> parts, std::vector<Index> limits) {
  return Refiner(level, std::move(parts), std::move(limits)).run();
}

}  // namespace vicinal::multilevel
