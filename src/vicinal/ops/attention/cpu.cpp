// A thread takes a block of chunks, and goes through each entry's heads in turn.
#include <algorithm>
#include <vector>

#include "vicinal/ops/attention/sweep.hpp"

namespace vicinal::cpu {
namespace {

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

  [[gnu::always_inline]] void prefetch(Index row) const {
    const Index bytes = std::min<Index>(matrix_.columns * size_of(matrix_.dtype), 512);
    for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(matrix_.row(row).data + at);
  }

 private:
  ConstAnyMatrix matrix_;
  std::vector<float> widened_;
};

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

  void fold(const Chunk& chunk) {
    heads_.assign(sweep_.form.heads, Folder(sweep_.form.slope));
    std::ranges::fill(results_, 0.0F);
    visit(!Folder::gathers_targets, chunk.row);
    const Index end = chunk.first() + chunk.length();
    for (Index e = chunk.first(); e < end; ++e) {
      (Folder::gathers_targets ? gradients_ : values_)
          .prefetch(walk_.indices[std::min(e + 4, end - 1)]);
      visit(Folder::gathers_targets, walk_.indices[e]);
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
    const float* vector = sweep_.vector ? sweep_.vector.data : value_;
    const auto at = [&](Index c) {
      return EdgeColumn{value_[c], query_[c], gradient_[c], vector[c]};
    };
    Folder folder = heads_[head];
    float pair = 0;
    float overlap = 0;
#pragma omp simd reduction(+ : pair, overlap)
    for (Index c = begin; c < end; ++c) {
      if (Folder::has_queries) pair += folder.pair_term(at(c));
      if (!Folder::is_forward) overlap += gradient_[c] * value_[c];
    }
    folder.take({pair, overlap, Folder::source_scalar(sweep_, source_, head),
                 Folder::target_facts(sweep_, target_, head),
                 sweep_.mask(keys_[head], source_, target_)});
    float* first = results_.data();
    float* second = first + sweep_.second_offset();
#pragma omp simd
    for (Index c = begin; c < end; ++c) folder.add(first[c], second[c], at(c));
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
  const float* value_ = nullptr;
  const float* query_ = nullptr;
  const float* gradient_ = nullptr;
};

}  // namespace

void run(Context& context, const Sweep& sweep, const Walk& walk) {
  with_folder(sweep, [&]<class Folder>(const Folder&) {
    parallel_blocks(walk.chunk_count, 128, [&](Index begin, Index end) {
      ChunkFolder<Folder> folder(sweep, walk);
      // Heads are often eight columns wide, which would never fill a longer vector.
      vectorized(std::min(context.simd(), Simd::avx2), [&] {
        for (Index c = begin; c < end; ++c) folder.fold(walk.chunks[c]);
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
