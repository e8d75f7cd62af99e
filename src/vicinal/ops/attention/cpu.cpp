// A thread takes a block of chunks, and goes through each entry's heads in turn.
#include <algorithm>
#include <span>
#include <vector>

#include "vicinal/ops/attention/sweep.hpp"

namespace vicinal::cpu {
namespace {

/// Heads are often eight columns wide, which would never fill a longer vector.
constexpr int lanes = 8;

/// Calls `body(column, lane)`, a vector at a time while there is one.
template <class Body>
void each_column(Index first, Index end, const Body& body) {
  for (; first + lanes <= end; first += lanes) {
    VICINAL_EACH_COLUMN
    for (int lane = 0; lane < lanes; ++lane) body(first + lane, lane);
  }
  for (; first < end; ++first) body(first, 0);
}

float sum_of(const Pack<lanes>& x) {
  return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]));
}

/// A matrix's rows as floats. One that is absent reads as zeros.
class FloatRows {
 public:
  FloatRows(ConstAnyMatrix matrix, Index width) : matrix_(matrix), widened_(width) {}

  /// Good until the next call.
  const float* operator[](Index row) {
    if (matrix_ && !is_narrow(matrix_.dtype)) return matrix_.row(row).floats();
    if (matrix_) read_floats(matrix_.row(row), std::ssize(widened_), widened_.data());
    return widened_.data();
  }

 private:
  ConstAnyMatrix matrix_;
  std::vector<float> widened_;
};

[[gnu::always_inline]] inline void prefetch_row(const ConstAnyMatrix& matrix, Index row) {
  const Index bytes = std::min<Index>(matrix.columns * size_of(matrix.dtype), 512);
  for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(matrix.row(row).data + at, 0, 2);
}

/// `results` is laid out as a row of partial results.
[[gnu::noinline]] void finish(const Sweep& sweep, const Walk& walk, const Chunk& chunk,
                              const float* results) {
  for (Index head = 0; head < sweep.form.heads; ++head) {
    for_column_runs<4>(head * sweep.span, (head + 1) * sweep.span,
                       [&]<class Columns>(Columns columns) {
                         SweepPart<Columns>::load(sweep, results, columns)
                             .finish_chunk(sweep, walk, chunk, head, columns);
                       });
  }
}

template <class Folder>
class ChunkFolder {
 public:
  ChunkFolder(const Sweep& sweep, const Walk& walk)
      : sweep_(sweep),
        walk_(walk),
        values_(sweep.values, sweep.width()),
        queries_(sweep.queries, sweep.width()),
        gradients_(sweep.gradient, sweep.width()),
        results_(2 * sweep.second_offset()) {
    for (Index head = 0; head < sweep.form.heads; ++head) keys_.push_back(sweep.mask_key(head));
  }

  /// Rows are far apart in memory, so those of a later chunk are asked for now.
  [[gnu::always_inline]] void prefetch(const Chunk& chunk) const {
    const auto visit_soon = [&](bool as_target, NodeId node) __attribute__((always_inline)) {
      prefetch_row(as_target ? sweep_.gradient : sweep_.values, node);
      prefetch_row(as_target ? sweep_.facts : sweep_.source_scalars, node);
      if (as_target) prefetch_row(sweep_.queries, node);
    };
    visit_soon(!Folder::gathers_targets, chunk.row);
    prefetch_row(sweep_.first, chunk.row);
    for (const NodeId node : std::span(walk_.indices + chunk.first(), chunk.length())) {
      visit_soon(Folder::gathers_targets, node);
    }
  }

  void fold(const Chunk& chunk) {
    heads_.assign(sweep_.form.heads, Folder(sweep_.form.slope));
    std::ranges::fill(results_, 0.0F);
    visit(!Folder::gathers_targets, chunk.row);
    const Index end = chunk.first() + chunk.length();
    for (Index e = chunk.first(); e < end; ++e) {
      visit(Folder::gathers_targets, walk_.indices[e]);
      if (sweep_.repeats != nullptr) repeat_ = sweep_.repeats[e];
      for (Index head = 0; head < sweep_.form.heads; ++head) take(head);
    }
    for (Index c = 0; const Folder& head : heads_) {
      for (const Index last = c + sweep_.span; c < last; ++c) {
        head.close(results_[c], results_[sweep_.second_offset() + c]);
      }
    }
    finish(sweep_, walk_, chunk, results_.data());
  }

 private:
  void visit(bool as_target, NodeId node) {
    (as_target ? target_ : source_) = node;
    if (!as_target) value_ = values_[node];
    if (as_target) query_ = queries_[node];
    if (as_target) gradient_ = gradients_[node];
  }

  void take(Index head) {
    const Index begin = head * sweep_.span;
    const Index end = begin + sweep_.span;
    const float* value = value_;
    const float* query = query_;
    const float* gradient = gradient_;
    const float* vector = sweep_.vector ? sweep_.vector.data : value;
    const auto at = [=](Index c) { return EdgeColumn{value[c], query[c], gradient[c], vector[c]}; };
    Folder folder = heads_[head];
    Pack<lanes> pairs{};
    Pack<lanes> overlaps{};
    each_column(begin, end, [&](Index c, int lane) {
      if (Folder::has_queries) pairs[lane] += folder.pair_term(at(c));
      if (!Folder::is_forward) overlaps[lane] += gradient[c] * value[c];
    });
    folder.take({sum_of(pairs), sum_of(overlaps), Folder::source_scalar(sweep_, source_, head),
                 Folder::target_facts(sweep_, target_, head),
                 sweep_.mask(keys_[head], source_, target_, repeat_)});
    float* first = results_.data();
    float* second = first + sweep_.second_offset();
    each_column(begin, end, [&](Index c, int) { folder.add(first[c], second[c], at(c)); });
    heads_[head] = folder;
  }

  const Sweep& sweep_;
  const Walk& walk_;
  FloatRows values_;
  FloatRows queries_;
  FloatRows gradients_;
  std::vector<float> results_;
  std::vector<RandomKey> keys_;
  std::vector<Folder> heads_;
  // The edge at hand.
  NodeId source_ = 0;
  NodeId target_ = 0;
  std::int32_t repeat_ = 0;
  const float* value_ = nullptr;
  const float* query_ = nullptr;
  const float* gradient_ = nullptr;
};

}  // namespace

void run(Context& context, const Sweep& sweep, const Walk& walk) {
  with_folder(sweep, [&]<class Folder>(const Folder&) {
    parallel_blocks(walk.chunk_count, 128, [&](Index begin, Index end) {
      ChunkFolder<Folder> folder(sweep, walk);
      vectorized(std::min(context.simd(), Simd::avx2), [&] {
        for (Index c = begin; c < end; ++c) {
          __builtin_prefetch(walk.indices + walk.chunks[std::min(c + 6, end - 1)].first());
          if (c + 1 < end) folder.prefetch(walk.chunks[c + 1]);
          folder.fold(walk.chunks[c]);
        }
      });
    });
  });
  parallel_for(walk.split_row_count, 16, [&](Index i) {
    for (Index column = 0; column < sweep.width(); ++column) {
      finish_split_column(sweep, walk, walk.split_rows[i], column);
    }
  });
}

}  // namespace vicinal::cpu
