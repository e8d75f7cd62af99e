// Marking logits against labels. All sums are of integers, so their order does not matter.
#pragma once

#include <cmath>
#include <cstring>
#include <variant>

#include "vicinal/core/context.hpp"
#include "vicinal/graph/split.hpp"

namespace vicinal {

/// Logits, with a class for each row or else a value for each logit.
struct Marked {
  ConstAnyMatrix logits;
  const std::int32_t* classes;
  ConstMatrix values;
  const Part* split;

  VICINAL_HOST_DEVICE bool holds(Index row, Index column) const {
    return classes != nullptr ? classes[row] == column : values.row(row)[column] > 0;
  }

  /// The first highest.
  VICINAL_HOST_DEVICE Index likeliest(Index row) const {
    Index best = 0;
    for (Index c = 1; c < logits.columns; ++c) {
      best = logits.row(row)[c] > logits.row(row)[best] ? c : best;
    }
    return best;
  }
};

struct Claims {
  Index hits;
  Index claims;
  Index truths;
};

/// Adds up each class's claims, or those of all labels together as one class's.
struct CountClaims {
  Index count;
  Marked marked;
  Index classes;
  Index copies;  ///< of the counters, so that few threads share one
  Claims* sums;  ///< [copy][part][class]

  template <class Add>
  VICINAL_HOST_DEVICE void apply(Index first, Index end, const Add& add) const {
    const Index copy = first / (end - first) % copies;
    for (Index row = first; row < end; ++row) {
      if (marked.split[row] == Part::none) continue;
      Claims* own = sums + (copy * part_count + static_cast<int>(marked.split[row])) * classes;
      if (marked.classes != nullptr) {
        const Index chosen = marked.likeliest(row);
        const Index truth = marked.classes[row];
        add(own[chosen].claims, 1), add(own[chosen].hits, chosen == truth ? 1 : 0);
        if (truth >= 0 && truth < classes) add(own[truth].truths, 1);
        continue;
      }
      Claims all{};
      for (Index c = 0; c < marked.logits.columns; ++c) {
        const Index claim = marked.logits.row(row)[c] > 0 ? 1 : 0;
        const Index truth = marked.holds(row, c) ? 1 : 0;
        all = {all.hits + claim * truth, all.claims + claim, all.truths + truth};
      }
      add(own->hits, all.hits), add(own->claims, all.claims), add(own->truths, all.truths);
    }
  }
};

/// A softmax's logits as each class's log-odds against the rest. Probabilities would round to 0
/// and 1, and tie.
class LogOdds {
 public:
  VICINAL_HOST_DEVICE LogOdds(const Marked& marked, Index row)
      : logits_(marked.logits.row(row)),
        columns_(marked.classes != nullptr ? marked.logits.columns : 1) {
    if (columns_ < 3) return;
    first_ = marked.likeliest(row);
    for (Index c = 0; c < columns_; ++c) {
      second_ = c != first_ && logits_[c] > second_ ? logits_[c] : second_;
    }
    for (Index c = 0; c < columns_; ++c) rest_ += c != first_ ? std::exp(logits_[c] - second_) : 0;
  }

  VICINAL_HOST_DEVICE float operator[](Index c) const {
    if (columns_ < 3) return columns_ == 2 ? logits_[c] - logits_[1 - c] : logits_[c];
    const double top = logits_[first_];
    if (c == first_) return static_cast<float>(top - second_ - std::log(rest_));
    const double below = logits_[c] - top;
    return static_cast<float>(below -
                              std::log1p(rest_ * std::exp(second_ - top) - std::exp(below)));
  }

 private:
  ConstAnyRow logits_;
  Index columns_;
  Index first_ = 0;
  double second_ = -HUGE_VAL;
  double rest_ = 0;  ///< relative to the second
};

/// From its highest bits: the column, the part, whether the label holds, and the score.
struct RankKey {
  static constexpr int score_bits = 32;
  static constexpr int column_shift = score_bits + 3;
  static constexpr std::uint64_t holds = std::uint64_t{1} << score_bits;
  static constexpr std::uint64_t nan = holds - 1;

  VICINAL_HOST_DEVICE static std::uint64_t of(Index column, Part part, bool is_true, float score) {
    score += 0.0F;  // -0 ties with 0
    std::uint32_t bits = 0;
    std::memcpy(&bits, &score, sizeof(bits));
    const std::uint64_t order = score != score ? nan : score < 0 ? ~bits : bits | 1U << 31;
    return (column * 4 + static_cast<std::uint8_t>(part) % 4) << (score_bits + 1) |
           (is_true ? holds : 0) | order;
  }
};

struct WriteRankKeys {
  Index count;
  Marked marked;
  Index first_column;
  Index columns;
  std::uint64_t* keys;  ///< [column][row]

  template <class Add>
  VICINAL_HOST_DEVICE void apply(Index first, Index end, const Add& /*add*/) const {
    for (Index row = first; row < end; ++row) {
      const LogOdds odds(marked, row);
      for (Index c = first_column; c < first_column + columns; ++c) {
        keys[(c - first_column) * count + row] =
            RankKey::of(c - first_column, marked.split[row], marked.holds(row, c), odds[c]);
      }
    }
  }
};

struct Areas {
  Index positives;
  Index negatives;
  Index nans;
  Index half_wins;   ///< of a positive over a negative, a tie counting one
  Index precisions;  ///< at each positive's score, in units
};

/// Each positive finds its place among the sorted keys of its column and part.
struct SumAreas {
  Index count;
  const std::uint64_t* keys;
  double units;  ///< in a precision of 1
  Areas* sums;   ///< [column][4 parts]

  VICINAL_HOST_DEVICE Index first_from(std::uint64_t key, Index first, Index end) const {
    while (first < end) {
      const Index middle = (first + end) / 2;
      keys[middle] < key ? first = middle + 1 : end = middle;
    }
    return first;
  }

  template <class Add>
  VICINAL_HOST_DEVICE void apply(Index first, Index end, const Add& add) const {
    while (first < end) {
      const std::uint64_t group = keys[first] >> (RankKey::score_bits + 1);
      const std::uint64_t lowest = group << (RankKey::score_bits + 1);
      const Index negatives = first_from(lowest, 0, first);
      const Index positives = first_from(lowest + RankKey::holds, negatives, count);
      const Index beyond = first_from(lowest + 2 * RankKey::holds, first, count);
      Areas own{};
      for (; first < end && first < beyond; ++first) {
        const std::uint64_t score = keys[first] & RankKey::nan;
        own.nans += score == RankKey::nan ? 1 : 0;
        ++(first < positives ? own.negatives : own.positives);
        if (first < positives) continue;
        const Index tied = first_from(lowest + score, negatives, positives);
        own.half_wins += tied + first_from(lowest + score + 1, tied, positives) - 2 * negatives;
        const auto found = static_cast<double>(beyond - first_from(keys[first], positives, first));
        own.precisions +=
            std::llround(units * found / (found + static_cast<double>(positives - tied)));
      }
      Areas& all = sums[group];
      add(all.positives, own.positives), add(all.negatives, own.negatives), add(all.nans, own.nans);
      add(all.half_wins, own.half_wins), add(all.precisions, own.precisions);
    }
  }
};

using MarkOp = std::variant<CountClaims, WriteRankKeys, SumAreas>;

void run(Context& context, const MarkOp& op);

namespace cuda {
void run(Context& context, const MarkOp& op);
}

}  // namespace vicinal
