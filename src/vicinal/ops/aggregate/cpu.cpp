// A thread takes a block of chunks. For each chunk it holds a run of columns in registers while it
// goes through the entries, then takes the next run.
#include <algorithm>

#include "vicinal/ops/aggregate/gather_plan.hpp"

namespace vicinal::cpu {
namespace {

/// Covers the columns from `first` to `end` with few runs: the last may overlap the one before.
template <int Count = 64, class Body>
void cover_columns(Index first, Index end, Index done, const Body& body) {
  if (end - first >= Count) {
    while (end - done > Count / 2) {
      body(ColumnRun<Count>{std::min(done, end - Count)});
      done += Count;
    }
  }
  if constexpr (Count > 1) {
    if (done < end) cover_columns<Count / 4>(first, end, done, body);
  }
}

template <class FoldType, int Count>
void fold_chunk(const Gather& gather, const Walk& walk, const Chunk& chunk, const Chunk& ahead,
                ColumnRun<Count> columns) {
  Pack<Count> totals;
  Pack<Count> own{};
  VICINAL_EACH_COLUMN
  for (int i = 0; i < Count; ++i) totals[i] = FoldType::identity;
  if constexpr (FoldType::reads_own) own = columns.load(gather.own.row(chunk.row));

  // Rows are far apart in memory, so those of a later chunk are asked for now.
  for (Index e = ahead.first(); e < ahead.first() + ahead.length(); ++e) {
    const float* row = gather.input.row(walk.indices[e]) + columns.first;
    for (int i = 0; i < Count; i += 16) __builtin_prefetch(row + i, 0, 2);
  }
  for (Index e = chunk.first(); e < chunk.first() + chunk.length(); ++e) {
    const float weight = gather.weights == nullptr ? 1 : gather.weights[e];
    const float* input = gather.input.row(walk.indices[e]) + columns.first;
    const float* beside = input;
    if constexpr (FoldType::reads_beside)
      beside = gather.beside.row(walk.indices[e]) + columns.first;
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Count; ++i) {
      totals[i] = FoldType::step(totals[i], {weight, input[i], beside[i], own[i]}, gather.sign);
    }
  }
  finish_chunk<FoldType>(gather, walk, chunk, columns, totals);
}

/// Asks for what a chunk reads besides its neighbours' rows. GCC would drop a call to it as idle.
[[gnu::always_inline]] inline void prefetch_entries(const Gather& gather, const Walk& walk,
                                                    const Chunk& chunk) {
  __builtin_prefetch(walk.indices + chunk.first());
  __builtin_prefetch(walk.indices + chunk.first() + chunk.length());
  if (gather.weights != nullptr) {
    __builtin_prefetch(gather.weights + chunk.first());
    __builtin_prefetch(gather.weights + chunk.first() + chunk.length());
  }
  __builtin_prefetch(gather.output.row(chunk.row), 1);
  if (gather.row_scale != nullptr) __builtin_prefetch(gather.row_scale + chunk.row);
  if (gather.self_scale != nullptr) __builtin_prefetch(gather.self_scale + chunk.row);
  if (gather.self) __builtin_prefetch(gather.self.row(chunk.row));
  if (gather.epilogue.gate) __builtin_prefetch(gather.epilogue.gate.row(chunk.row));
}

template <class FoldType>
void fold_slice(Simd simd, const Gather& shared, const Walk& walk, Index first, Index end) {
  vectorized_blocks(simd, walk.chunk_count, 256, [&](Index begin, Index stop) {
    const Gather gather = shared;  // so that the compiler knows no store changes it
    const auto later = [&](Index c) { return walk.chunks[std::min(c, walk.chunk_count - 1)]; };
    for (Index c = begin; c < stop; ++c) {
      prefetch_entries(gather, walk, later(c + 8));
      cover_columns(first, end, first, [&](auto columns) {
        fold_chunk<FoldType>(gather, walk, walk.chunks[c], later(c + 2), columns);
      });
    }
  });
}

}  // namespace

void run(Context& context, const Gather& gather, const Walk& walk, const Tuning& tuning) {
  const Index width = gather.output.columns;
  with_fold(gather.fold, [&]<class FoldType>(FoldType) {
    for (Index first = 0; first < width; first += tuning.slice_columns) {
      fold_slice<FoldType>(context.simd(), gather, walk, first,
                           std::min(width, first + tuning.slice_columns));
    }
    parallel_for(walk.split_row_count, 64, [&](Index i) {
      for_column_runs(0, width, [&](auto columns) {
        finish_split_row<FoldType>(gather, walk, walk.split_rows[i], columns);
      });
    });
  });
}

}  // namespace vicinal::cpu
