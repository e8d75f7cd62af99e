// What becomes of a tile's values on the CPU.
#pragma once

#include <algorithm>
#include <numeric>

#include "vicinal/kernels/float_functions.hpp"
#include "vicinal/kernels/region/join.hpp"
#include "vicinal/kernels/region/script.hpp"
#include "vicinal/kernels/region/tile.hpp"

namespace vicinal::region {

/// One sink, with the totals of the chunk that is open.
class CpuSink {
 public:
  CpuSink(const Script& script, const Arguments& in, int number, float* registers)
      : in_(in),
        number_(number),
        place_(in.sinks[number]),
        width_(place_.is_wide ? script.region.width() : in.heads),
        logit_width_(place_.has_wide_logits ? width_ : in.heads),
        terms_(registers + script.sinks[number].value),
        logits_(registers + script.sinks[number].logit),
        values_(registers + script.sinks[number].state),
        tops_(values_ + round_up(script.region.width(), 8)),
        totals_(tops_ + script.region.width()),
        scratch_(registers + script.scratch) {}

  void store(const Tile& tile, bool is_on_edges) const {
    for (Index t = 0; t < tile.count; ++t) {
      const Index row = is_on_edges ? in_.edge_of(tile.entries[t]) : tile.rows[t];
      write(0, place_.is_wide, row, terms_ + t * width_);
    }
  }

  void add_outer(const Tile& tile, const View& features, Index group) const {
    const Index width = width_;
    const Index whole = width / 8 * 8;
    float* factors = scratch_;
    for (Index k = 0; k < features.columns; ++k) {
      for (Index t = 0; t < tile.count; ++t) {
        factors[t] = row_of(features, in_.edge_of(tile.entries[t]))[k];
      }
      float* row = in_.partials + group * in_.partial_stride + k * width;
      in_runs(whole, [&]<int Count>(Index first) {
        ColumnSums<Count> sums;
        sums.add(1, row + first);
        for (Index t = 0; t < tile.count; ++t) sums.add(factors[t], terms_ + t * width + first);
        sums.write(row + first);
      });
      for (Index i = whole; i < width; ++i) {
        for (Index t = 0; t < tile.count; ++t) row[i] += factors[t] * terms_[t * width + i];
      }
    }
  }

  template <SinkKind Kind>
  void reduce(const Tile& tile) const {
    for (const Segment& segment : tile.segments) {
      if (segment.opens) open(Kind);
      if constexpr (Kind == SinkKind::softmax) {
        add_softmax(segment);
      } else {
        join<Kind>(segment);
      }
      if (segment.closes) close<Kind>(segment.chunk);
    }
  }

 private:
  void open(SinkKind kind) const {
    const Partial start = ir::identity_of(kind);
    each_float(round_up(width_, 8), [&](Index i) { values_[i] = start.value; });
    if (kind != SinkKind::softmax) return;
    each_float(logit_width_, [&](Index i) { tops_[i] = start.top, totals_[i] = 0; });
  }

  /// A run of columns at a time, whose totals stay in registers.
  template <SinkKind Kind>
  void join(const Segment& segment) const {
    const Index width = width_;
    const float* first = terms_ + segment.first * width;
    const float* end = first + segment.count * width;
    // Registers have room for a whole vector past their end.
    in_runs(round_up(width, 8), [&, values = values_]<int Count>(Index column) {
      Pack<Count> totals;
      copy_floats<Count>(values + column, totals.data());
      for (const float* terms = first + column; terms < end; terms += width) {
#pragma GCC unroll 8
        for (int at = 0; at < Count; at += 8) {
          VICINAL_EACH_COLUMN
          for (int i = 0; i < 8; ++i) {
            totals[at + i] = ir::joined(Kind, totals[at + i], terms[at + i]);
          }
        }
      }
      copy_floats<Count>(totals.data(), values + column);
    });
  }

  /// Calls `body(i, factor)` for each float of a row, with the factor of its logit.
  template <class Body>
  void each_scaled(const float* factors, const Body& body) const {
    if (logit_width_ == width_) return each_float(width_, [&](Index i) { body(i, factors[i]); });
    for (Index head = 0, channels = in_.channels; head < logit_width_; ++head) {
      each_float(channels,
                 [&, factor = factors[head]](Index i) { body(head * channels + i, factor); });
    }
  }

  void add_softmax(const Segment& segment) const {
    with_count(logit_width_, [&](auto span) { add_softmax(segment, span); });
  }

  void add_softmax(const Segment& segment, auto span) const {
    const float* logits = logits_ + segment.first * span;
    float* powers = scratch_;
    each_float(span, [&](Index i) { powers[i] = tops_[i]; });
    for (Index t = 0; t < segment.count; ++t) {
      each_float(span, [&](Index i) { tops_[i] = std::max(tops_[i], logits[t * span + i]); });
    }
    if (!segment.opens) {
      each_float(span, [&](Index i) { totals_[i] *= powers[i] = exp(powers[i] - tops_[i]); });
      each_scaled(powers, [&](Index i, float kept) { values_[i] *= kept; });
    }
    for (Index t = 0; t < segment.count; ++t) {
      each_float(span, [&](Index i) { powers[t * span + i] = logits[t * span + i] - tops_[i]; });
    }
    each_float(round_up(segment.count * span, 8), [&](Index i) { powers[i] = exp(powers[i]); });
    if (span == 1) return add_weighted(segment, powers);
    for (Index t = 0; t < segment.count; ++t) {
      const float* terms = terms_ + (segment.first + t) * width_;
      each_float(span, [&](Index i) { totals_[i] += powers[t * span + i]; });
      each_scaled(powers + t * span,
                  [&](Index i, float weight) { values_[i] += weight * terms[i]; });
    }
  }

  /// With one weight for all of an edge's columns.
  void add_weighted(const Segment& segment, const float* weights) const {
    const Index width = width_;
    *totals_ = std::accumulate(weights, weights + segment.count, *totals_);
    for (Index column = 0; column < width; column += 8) {
      const float* terms = terms_ + segment.first * width + column;
      Pack<8> sums;
      copy_floats<8>(values_ + column, &sums[0]);
      for (Index t = 0; t < segment.count; ++t, terms += width) {
        VICINAL_EACH_COLUMN
        for (int i = 0; i < 8; ++i) sums[i] += weights[t] * terms[i];
      }
      copy_floats<8>(&sums[0], values_ + column);
    }
  }

  template <SinkKind Kind>
  void close(const Chunk& chunk) const {
    if (chunk.slot >= 0 || chunk.part() != RowPart::all) return close_part(chunk);
    if constexpr (Kind == SinkKind::softmax) {
      each_float(logit_width_,
                 [&](Index i) { totals_[i] = ir::closed(Kind, {0, 0, totals_[i]}, false).total; });
      each_scaled(totals_, [&](Index i, float inverse) { values_[i] *= inverse; });
      write(1, place_.has_wide_logits, chunk.row, tops_);
      write(2, place_.has_wide_logits, chunk.row, totals_);
    } else if (chunk.length() == 0) {
      open(SinkKind::sum);
    }
    write(0, place_.is_wide, chunk.row, values_);
  }

  [[gnu::noinline]] void close_part(const Chunk& chunk) const {
    for (int head = 0, column = 0; head < in_.heads; ++head) {
      for (int channel = 0; channel < in_.channels; ++channel, ++column) {
        const int logit = place_.has_wide_logits ? column : head;
        const Partial partial{values_[place_.is_wide ? column : head], tops_[logit],
                              totals_[logit]};
        const SinkColumn at(in_, number_, head, channel);
        if (chunk.slot >= 0) {
          at.keep(in_.partials, chunk.slot, partial);
        } else {
          at.finish(chunk.row, chunk.part(), partial);
        }
      }
    }
  }

  void write(int which, bool is_wide, Index row, const float* from) const {
    const View& view = in_.results[place_.result + which];
    if (is_wide && view.format != Format::float32) {
      return write_floats(from, width_, row_of(view, row));
    }
    float* to = view.number(row, 0);
    each_float(is_wide               ? width_
               : view.head_step == 0 ? 1
                                     : in_.heads,
               [&](Index i) { to[i] = from[i]; });
  }

  const Arguments& in_;
  int number_;
  SinkPlace place_;
  Index width_;
  Index logit_width_;
  const float* terms_;
  const float* logits_;
  float* values_;
  float* tops_;
  float* totals_;
  float* scratch_;
};

}  // namespace vicinal::region
