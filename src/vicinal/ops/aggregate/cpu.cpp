// A thread takes a block of chunks. For each chunk it holds a run of columns in registers while it
// goes through the entries, then takes the next run.
#include <algorithm>

#include "vicinal/ops/aggregate/direct.hpp"
#include "vicinal/ops/aggregate/gather_plan.hpp"

namespace vicinal::cpu {
namespace {

/// Covers the columns from `first` to `end` with few runs: the last may overlap the one before,
/// if `repeatable` says that doing a column twice does no harm.
template <int Count = 64, class Body>
void cover_columns(Index first, Index end, Index done, bool repeatable, const Body& body) {
  if (end - first >= Count) {
    while (end - done > (repeatable ? Count / 2 : Count - 1)) {
      body(ColumnRun<Count>{std::min(done, end - Count)});
      done += Count;
    }
  }
  if constexpr (Count > 1) {
    if (done < end) cover_columns<Count / 4>(first, end, done, repeatable, body);
  }
}

/// One row's totals over a run of columns. `row_of` finds the input row that an entry's column
/// names.
template <class FoldType, int Count>
class Folder {
 public:
  Folder(const Gather& gather, const Walk& walk, Index row, ColumnRun<Count> columns)
      : gather_(gather), walk_(walk), columns_(columns) {
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Count; ++i) totals_[i] = FoldType::identity;
    if constexpr (FoldType::reads_own) own_ = columns.load(gather.own.row(row));
  }

  /// Rows are far apart in memory, so those of a later chunk are asked for now.
  [[gnu::always_inline]] void prefetch(const Chunk& chunk, const auto& row_of) const {
    for (Index e = chunk.first(); e < chunk.first() + chunk.length(); ++e) {
      const std::byte* row = row_of(walk_.indices[e]).from(columns_.first).data;
      for (int i = 0; i < 4 * Count; i += 64) __builtin_prefetch(row + i, 0, 2);
    }
  }

  void fold(const Chunk& chunk, const auto& row_of) {
    if (FoldType::reads_beside || gather_.input.dtype == DType::float32) {
      return fold_floats(chunk,
                         [&](NodeId column) { return row_of(column).floats() + columns_.first; });
    }
    Pack<Count> widened;
    fold_floats(chunk, [&](NodeId column) {
      read_floats(row_of(column).from(columns_.first), Count, widened.data());
      return widened.data();
    });
  }

  void finish(const Chunk& chunk) {
    finish_chunk<FoldType>(gather_, walk_, chunk, columns_, totals_);
  }

 private:
  void fold_floats(const Chunk& chunk, const auto& floats_of) {
    Pack<Count> totals = totals_;
    for (Index e = chunk.first(); e < chunk.first() + chunk.length(); ++e) {
      const float weight = gather_.weights == nullptr ? 1 : gather_.weights[e];
      const float* input = floats_of(walk_.indices[e]);
      const float* beside = FoldType::reads_beside ? input + gather_.beside : input;
      VICINAL_EACH_COLUMN
      for (int i = 0; i < Count; ++i) {
        totals[i] = FoldType::step(totals[i], {weight, input[i], beside[i], own_[i]}, gather_.sign);
      }
    }
    totals_ = totals;
  }

  const Gather& gather_;
  const Walk& walk_;
  ColumnRun<Count> columns_;
  Pack<Count> totals_;
  Pack<Count> own_{};
};

/// Asks for what a chunk reads besides its neighbours' rows. GCC would drop a call to it as idle.
[[gnu::always_inline]] inline void prefetch_entries(const Gather& gather, const Walk& walk,
                                                    const Chunk& chunk) {
  __builtin_prefetch(walk.indices + chunk.first());
  __builtin_prefetch(walk.indices + chunk.first() + chunk.length());
  if (gather.weights != nullptr) {
    __builtin_prefetch(gather.weights + chunk.first());
    __builtin_prefetch(gather.weights + chunk.first() + chunk.length());
  }
  __builtin_prefetch(gather.output.row(chunk.row).data, 1);
  if (gather.row_scale != nullptr) __builtin_prefetch(gather.row_scale + chunk.row);
  if (gather.self_scale != nullptr) __builtin_prefetch(gather.self_scale + chunk.row);
  if (gather.self) __builtin_prefetch(gather.self.row(chunk.row).data);
  if (gather.epilogue.gate) __builtin_prefetch(gather.epilogue.gate.row(chunk.row).data);
}

template <class FoldType>
void fold_slice(Simd simd, const Gather& shared, const Walk& walk, Index first, Index end) {
  vectorized_blocks(simd, walk.chunk_count, 256, [&](Index begin, Index stop) {
    const Gather gather = shared;  // so that the compiler knows no store changes it
    const auto later = [&](Index c) { return walk.chunks[std::min(c, walk.chunk_count - 1)]; };
    const auto row_of = [&](NodeId column) { return gather.input.row(column); };
    for (Index c = begin; c < stop; ++c) {
      const Chunk& chunk = walk.chunks[c];
      prefetch_entries(gather, walk, later(c + 8));
      const bool repeatable = chunk.slot >= 0 || chunk.part() <= RowPart::first;
      cover_columns(first, end, first, repeatable, [&]<int Count>(ColumnRun<Count> columns) {
        Folder<FoldType, Count> folder(gather, walk, chunk.row, columns);
        folder.prefetch(later(c + 2), row_of);
        folder.fold(chunk, row_of);
        folder.finish(chunk);
      });
    }
  });
}

/// The direct strategy: remote rows are asked for, and summed after the local ones.
template <class FoldType>
void fold_pairs(Simd simd, const DirectGather& op) {
  vectorized_blocks(simd, op.pair_count, 256, [&](Index begin, Index stop) {
    const Gather gather = op.gather;
    const auto local_row = [&](NodeId column) { return gather.input.row(column); };
    const auto remote_row = [&](NodeId column) {
      const RemoteRow remote = op.halo[column - gather.output.rows];
      const float* words = op.peers.bases[remote.owner] + remote.row * op.peers.stride;
      return ConstAnyRow{reinterpret_cast<const std::byte*>(words), gather.input.dtype};
    };
    for (const ChunkPair& pair : std::span(op.pairs + begin, op.pairs + stop)) {
      const Chunk& local = pair.local;
      const Chunk& remote = pair.remote;
      cover_columns(0, gather.output.columns, 0, true, [&]<int Count>(ColumnRun<Count> columns) {
        Folder<FoldType, Count> folder(gather, op.walk, local.row, columns);
        if (op.tuning.distance > 0) folder.prefetch(remote, remote_row);
        folder.fold(local, local_row);
        folder.fold(remote, remote_row);
        folder.finish(local.length() > 0 ? local : remote);
      });
    }
  });
}

template <class FoldType>
void finish_split_rows(const Gather& gather, const Walk& walk) {
  parallel_for(walk.split_row_count, 64, [&](Index i) {
    for_column_runs(0, gather.output.columns, [&](auto columns) {
      finish_split_row<FoldType>(gather, walk, walk.split_rows[i], columns);
    });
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
    finish_split_rows<FoldType>(gather, walk);
  });
}

void run(Context& context, const DirectGather& op) {
  with_fold(op.gather.fold, [&]<class FoldType>(FoldType) {
    fold_pairs<FoldType>(context.simd(), op);
    finish_split_rows<FoldType>(op.gather, op.walk);
  });
}

}  // namespace vicinal::cpu
