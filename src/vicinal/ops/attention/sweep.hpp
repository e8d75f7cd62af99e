// The three walks over the edges that make up attention and its gradient, and their arithmetic.
//
// With coefficients a = softmax(scores), mask m and output gradient g, a score's gradient is
// a (m g . v - g . output). The last term belongs to the target, so each edge can work out its own.
#pragma once

#include <cfloat>
#include <cmath>

#include "vicinal/ops/attention/attention.hpp"
#include "vicinal/ops/exponential.hpp"
#include "vicinal/ops/reduce/reduce.hpp"

namespace vicinal {

enum class SweepKind : std::uint8_t {
  forward,     ///< over in-edges: the output, and the log-sums
  to_targets,  ///< over in-edges: the gradients of the queries, and of their scalars or the vector
  to_sources,  ///< over out-edges: the gradients of the values and of their scalars
};

/// What an edge needs to know of its target in one head.
struct alignas(16) TargetFacts {
  float scalar;
  float log_sum;
  float expected;  ///< g . output
};

/// Gathers the facts, as a sum along rows.
struct FindFacts {
  Terms products;
  ConstMatrix scalars;
  ConstMatrix log_sums;
  Matrix facts;

  template <class Columns>
  VICINAL_HOST_DEVICE Pack<Columns::count> load(Index row, const Columns& columns) const {
    return products.load(row, columns);
  }
  VICINAL_HOST_DEVICE void finish(Index row, Index head, float total) const {
    reinterpret_cast<TargetFacts*>(facts.row(row))[head] = {scalars ? scalars.row(row)[head] : 0,
                                                            log_sums.row(row)[head], total};
  }
};

/// Each sweep keeps two numbers for every column, and gives two results.
struct Sweep {
  SweepKind kind;
  AttentionForm form;
  Index span;  ///< columns to a head
  ConstMatrix vector;
  const NodeId* ids = nullptr;
  const std::int32_t* repeats = nullptr;  ///< of each entry; null without any, or without dropout

  // Read at an edge's source.
  ConstAnyMatrix values;
  ConstAnyMatrix source_scalars;
  // Read at its target. Going forward, the facts are the scalars alone.
  ConstAnyMatrix queries;
  ConstAnyMatrix facts;
  ConstAnyMatrix gradient = {};

  AnyMatrix first;  ///< may be absent
  Matrix second;    ///< likewise; for each head, or in the vector's gradient for each column

  VICINAL_HOST_DEVICE Index width() const { return form.heads * span; }
  /// Where the second numbers start in a row of partial results.
  VICINAL_HOST_DEVICE Index second_offset() const { return round_up(width(), 8); }

  VICINAL_HOST_DEVICE RandomKey mask_key(Index head) const {
    return form.dropout.rate > 0 ? form.dropout.key[*form.dropout.step][head] : RandomKey();
  }
  VICINAL_HOST_DEVICE float mask(RandomKey key, NodeId source, NodeId target,
                                 std::int32_t repeat) const {
    if (form.dropout.rate == 0) return 1;
    if (repeat > 0) key = key[repeat];
    if (ids != nullptr) source = ids[source], target = ids[target];
    return form.dropout.apply(1, key, Index{key.word(target)} + source);
  }
};

/// The numbers that one edge has in one head.
struct EdgeFacts {
  float pair = 0;     ///< the sum of `pair_term` over the head's columns
  float overlap = 0;  ///< g . v
  float source_scalar = 0;
  TargetFacts target = {};
  float mask = 1;
};

/// One column of one edge.
struct EdgeColumn {
  float value;
  float query;
  float gradient;
  float vector;
};

/// One head of one chunk. Each edge goes through `take`, and then its columns through `add`.
template <Scoring Score, SweepKind Kind>
class HeadFolder {
 public:
  static constexpr bool is_forward = Kind == SweepKind::forward;
  static constexpr bool has_queries = reads_queries(Score);
  static constexpr bool has_scalars = reads_scalars(Score);
  static constexpr bool gathers_targets = Kind == SweepKind::to_sources;

  VICINAL_HOST_DEVICE explicit HeadFolder(float slope) : slope_(slope) {}

  VICINAL_HOST_DEVICE static float source_scalar(const Sweep& sweep, Index node, Index head) {
    return has_scalars ? sweep.source_scalars.row(node).floats()[head] : 0;
  }

  VICINAL_HOST_DEVICE static TargetFacts target_facts(const Sweep& sweep, Index node, Index head) {
    const float* row = sweep.facts.row(node).floats();
    if (!is_forward) return reinterpret_cast<const TargetFacts*>(row)[head];
    return {has_scalars ? row[head] : 0, 0, 0};
  }

  VICINAL_HOST_DEVICE float pair_term(EdgeColumn at) const {
    return Score == Scoring::dot ? at.value * at.query : at.vector * leaky(at.value + at.query);
  }

  VICINAL_HOST_DEVICE void take(const EdgeFacts& edge) {
    const float u = edge.source_scalar;
    const float t = edge.target.scalar;
    const float score = Score == Scoring::additive ? leaky(u + t)
                        : Score == Scoring::dot    ? edge.pair * u * t
                                                   : edge.pair;
    if constexpr (is_forward) {
      // All terms so far are relative to the highest score, and shrink when a higher one comes.
      const bool higher = score > top_;
      const float ratio = exp_nonpositive(-std::abs(score - top_));
      kept_ = higher ? ratio : 1;
      top_ = higher ? score : top_;
      total_ = total_ * kept_ + (higher ? 1 : ratio);
      message_ = edge.mask * (higher ? 1 : ratio);
    } else {
      const float below = score - edge.target.log_sum;
      const float coefficient = exp_nonpositive(below > 0 ? 0 : below);
      const float slope = coefficient * (edge.mask * edge.overlap - edge.target.expected);
      message_ = edge.mask * coefficient;
      pair_slope_ = Score == Scoring::dot ? slope * u * t : slope;
      total_ += Score == Scoring::additive ? slope * leaky_slope(u + t)
                                           : slope * edge.pair * (gathers_targets ? t : u);
    }
  }

  VICINAL_HOST_DEVICE void add(float& first, float& second, EdgeColumn at) const {
    if constexpr (is_forward) {
      first = first * kept_ + message_ * at.value;
    } else {
      if (gathers_targets) first += message_ * at.gradient;
      if (Score == Scoring::dot) first += pair_slope_ * (gathers_targets ? at.query : at.value);
      if (Score != Scoring::gatv2) return;
      first += pair_slope_ * at.vector * leaky_slope(at.value + at.query);
      if (!gathers_targets) second += pair_slope_ * leaky(at.value + at.query);
    }
  }

  /// Going forward, a chunk's result is its own softmax's output and log-sum.
  VICINAL_HOST_DEVICE void close(float& first, float& second) const {
    if (is_forward) first *= total_ == 0 ? 0 : 1 / total_;
    if (is_forward) second = total_ == 0 ? top_ : top_ + logf(total_);
    if (!is_forward && has_scalars) second = total_;
  }

 private:
  VICINAL_HOST_DEVICE float leaky_slope(float x) const { return x > 0 ? 1 : slope_; }
  VICINAL_HOST_DEVICE float leaky(float x) const { return x * leaky_slope(x); }

  float slope_;
  float top_ = -FLT_MAX;
  float total_ = 0;
  float kept_ = 1;
  float message_ = 0;
  float pair_slope_ = 0;
};

/// Calls `body` with a HeadFolder of the sweep's type.
template <class Body>
void with_folder(const Sweep& sweep, const Body& body) {
  const auto of_kind = [&]<Scoring Score>(std::integral_constant<Scoring, Score>) {
    const float slope = sweep.form.slope;
    if (sweep.kind == SweepKind::forward) return body(HeadFolder<Score, SweepKind::forward>(slope));
    if (sweep.kind == SweepKind::to_targets) {
      return body(HeadFolder<Score, SweepKind::to_targets>(slope));
    }
    body(HeadFolder<Score, SweepKind::to_sources>(slope));
  };
  switch (sweep.form.scoring) {
    case Scoring::additive:
      return of_kind(std::integral_constant<Scoring, Scoring::additive>());
    case Scoring::dot:
      return of_kind(std::integral_constant<Scoring, Scoring::dot>());
    case Scoring::gatv2:
      return of_kind(std::integral_constant<Scoring, Scoring::gatv2>());
  }
}

/// The results of part of a row, at some columns of one head.
template <class Columns>
struct SweepPart {
  Pack<Columns::count> first{};
  Pack<Columns::count> second{};

  VICINAL_HOST_DEVICE static SweepPart load(const Sweep& sweep, const float* row, Columns columns) {
    return {columns.load(row), columns.load(row + sweep.second_offset())};
  }

  VICINAL_HOST_DEVICE void store(const Sweep& sweep, float* row, Columns columns) const {
    columns.store(row, first);
    columns.store(row + sweep.second_offset(), second);
  }

  VICINAL_HOST_DEVICE void merge(const Sweep& sweep, const SweepPart& other) {
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
    for (int i = 0; i < Columns::count; ++i) {
      if (sweep.kind != SweepKind::forward) {
        first[i] += other.first[i];
        second[i] += other.second[i];
        continue;
      }
      // Two softmaxes weigh as their sums do.
      const bool heavier = other.second[i] > second[i];
      const float ratio = exp_nonpositive(-std::abs(other.second[i] - second[i]));
      const float heavy = heavier ? other.first[i] : first[i];
      first[i] = (heavy + ratio * (heavier ? first[i] : other.first[i])) / (1 + ratio);
      second[i] = (heavier ? other.second[i] : second[i]) + log1pf(ratio);
    }
  }

  /// Joins this pass's results to those before. Only the row's last pass writes them out.
  VICINAL_HOST_DEVICE void finish_row(const Sweep& sweep, const Walk& walk, Index row, RowPart part,
                                      Index head, Columns columns) {
    if (part == RowPart::middle || part == RowPart::last) {
      merge(sweep, load(sweep, walk.carry.row(row), columns));
    }
    if (part == RowPart::first || part == RowPart::middle) {
      return store(sweep, walk.carry.row(row), columns);
    }
    if (sweep.first) columns.store(sweep.first.row(row), first);
    if (!sweep.second) return;
    if (sweep.kind == SweepKind::to_targets && sweep.form.scoring == Scoring::gatv2) {
      return columns.store(sweep.second.row(row), second);
    }
    if (columns.index(0) == head * sweep.span) sweep.second.row(row)[head] = second[0];
  }

  VICINAL_HOST_DEVICE void finish_chunk(const Sweep& sweep, const Walk& walk, const Chunk& chunk,
                                        Index head, Columns columns) {
    if (chunk.slot >= 0) return store(sweep, walk.partials.row(chunk.slot), columns);
    finish_row(sweep, walk, chunk.row, chunk.part(), head, columns);
  }
};

VICINAL_HOST_DEVICE inline void finish_split_column(const Sweep& sweep, const Walk& walk,
                                                    SplitRow split, Index column) {
  using Results = SweepPart<ColumnRun<1>>;
  const ColumnRun<1> columns{column};
  Results whole = Results::load(sweep, walk.partials.row(split.first_slot), columns);
  for (Index slot = 1; slot < split.slots; ++slot) {
    whole.merge(sweep, Results::load(sweep, walk.partials.row(split.first_slot + slot), columns));
  }
  whole.finish_row(sweep, walk, split.row, split.part, column / sweep.span, columns);
}

namespace cpu {
void run(Context& context, const Sweep& sweep, const Walk& walk);
}  // namespace cpu

namespace cuda {
void run(Context& context, const Sweep& sweep, const Walk& walk);
void run(Context& context, const FindFacts& op);
}  // namespace cuda

}  // namespace vicinal
