// A thread takes a block of chunks. For each chunk it holds a run of columns in registers while it
// goes through the entries, then takes the next run.
#include <algorithm>

#include "vicinal/kernels/spmm/direct.hpp"
#include "vicinal/kernels/spmm/local.hpp"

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
template <class Reducer, int Count>
class ChunkReducer {
 public:
  ChunkReducer(const Spmm& spmm, const Traversal& traversal, ColumnRun<Count> columns)
      : spmm_(spmm), traversal_(traversal), columns_(columns) {
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Count; ++i) totals_[i] = Reducer::identity;
  }

  /// Rows are far apart in memory, so those of a later chunk are asked for now.
  [[gnu::always_inline]] void prefetch(const Chunk& chunk, const auto& row_of) const {
    for (Index e = chunk.first(); e < chunk.first() + chunk.length(); ++e) {
      const std::byte* row = row_of(traversal_.indices[e]).from(columns_.first).data;
      for (int i = 0; i < 4 * Count; i += 64) __builtin_prefetch(row + i, 0, 2);
    }
  }

  void reduce(const Chunk& chunk, const auto& row_of) {
    if (spmm_.input.dtype == DType::float32) {
      return reduce_floats(chunk,
                           [&](NodeId column) { return row_of(column).floats() + columns_.first; });
    }
    Pack<Count> widened;
    reduce_floats(chunk, [&](NodeId column) {
      read_floats(row_of(column).from(columns_.first), Count, widened.data());
      return widened.data();
    });
  }

  void finish(const Chunk& chunk) {
    finish_chunk<Reducer>(spmm_, traversal_, chunk, columns_, totals_);
  }

 private:
  void reduce_floats(const Chunk& chunk, const auto& floats_of) {
    Pack<Count> totals = totals_;
    for (Index e = chunk.first(); e < chunk.first() + chunk.length(); ++e) {
      const float weight = spmm_.weights == nullptr ? 1 : spmm_.weights[e];
      const float* input = floats_of(traversal_.indices[e]);
      VICINAL_EACH_COLUMN
      for (int i = 0; i < Count; ++i) {
        totals[i] = Reducer::step(totals[i], weight, input[i], spmm_.sign);
      }
    }
    totals_ = totals;
  }

  const Spmm& spmm_;
  const Traversal& traversal_;
  ColumnRun<Count> columns_;
  Pack<Count> totals_;
};

/// Asks for what a chunk reads besides its neighbours' rows. GCC would drop a call to it as idle.
[[gnu::always_inline]] inline void prefetch_entries(const Spmm& spmm, const Traversal& traversal,
                                                    const Chunk& chunk) {
  __builtin_prefetch(traversal.indices + chunk.first());
  __builtin_prefetch(traversal.indices + chunk.first() + chunk.length());
  if (spmm.weights != nullptr) {
    __builtin_prefetch(spmm.weights + chunk.first());
    __builtin_prefetch(spmm.weights + chunk.first() + chunk.length());
  }
  __builtin_prefetch(spmm.output.row(chunk.row).data, 1);
  if (spmm.row_scale != nullptr) __builtin_prefetch(spmm.row_scale + chunk.row);
  if (chunk.row < spmm.self.rows) __builtin_prefetch(spmm.self.row(chunk.row).data);
  if (spmm.epilogue.gate) __builtin_prefetch(spmm.epilogue.gate.row(chunk.row).data);
}

template <class Reducer>
void reduce_slice(Simd simd, const Spmm& shared, const Traversal& traversal, Index first,
                  Index end) {
  vectorized_blocks(simd, traversal.chunk_count, 256, [&](Index begin, Index stop) {
    const Spmm spmm = shared;  // so that the compiler knows no store changes it
    const auto later = [&](Index c) {
      return traversal.chunks[std::min(c, traversal.chunk_count - 1)];
    };
    const auto row_of = [&](NodeId column) { return spmm.input.row(column); };
    for (Index c = begin; c < stop; ++c) {
      const Chunk& chunk = traversal.chunks[c];
      prefetch_entries(spmm, traversal, later(c + 8));
      const bool repeatable = chunk.slot >= 0 || chunk.part() <= RowPart::first;
      cover_columns(first, end, first, repeatable, [&]<int Count>(ColumnRun<Count> columns) {
        ChunkReducer<Reducer, Count> reducer(spmm, traversal, columns);
        reducer.prefetch(later(c + 2), row_of);
        reducer.reduce(chunk, row_of);
        reducer.finish(chunk);
      });
    }
  });
}

/// The direct strategy: remote rows are asked for, and summed after the local ones.
template <class Reducer>
void reduce_pairs(Simd simd, const DirectLaunch& op) {
  vectorized_blocks(simd, op.pair_count, 256, [&](Index begin, Index stop) {
    const Spmm spmm = op.spmm;
    const auto local_row = [&](NodeId column) { return spmm.input.row(column); };
    const auto remote_row = [&](NodeId column) {
      const RemoteRow remote = op.halo[column - spmm.output.rows];
      const float* words = op.peers.bases[remote.owner] + remote.row * op.peers.stride;
      return ConstAnyRow{reinterpret_cast<const std::byte*>(words), spmm.input.dtype};
    };
    for (const ChunkPair& pair : std::span(op.pairs + begin, op.pairs + stop)) {
      const Chunk& local = pair.local;
      const Chunk& remote = pair.remote;
      cover_columns(0, spmm.output.columns, 0, true, [&]<int Count>(ColumnRun<Count> columns) {
        ChunkReducer<Reducer, Count> reducer(spmm, op.traversal, columns);
        if (op.tuning.distance > 0) reducer.prefetch(remote, remote_row);
        reducer.reduce(local, local_row);
        reducer.reduce(remote, remote_row);
        reducer.finish(local.length() > 0 ? local : remote);
      });
    }
  });
}

template <class Reducer>
void finish_split_rows(const Spmm& spmm, const Traversal& traversal) {
  parallel_for(traversal.split_row_count, 64, [&](Index i) {
    for_column_runs(0, spmm.output.columns, [&](auto columns) {
      finish_split_row<Reducer>(spmm, traversal, traversal.split_rows[i], columns);
    });
  });
}

}  // namespace

void run(Context& context, const Spmm& spmm, const Traversal& traversal, const Tuning& tuning) {
  const Index width = spmm.output.columns;
  with_reducer(spmm.reduce, [&]<class Reducer>(Reducer) {
    for (Index first = 0; first < width; first += tuning.slice_columns) {
      reduce_slice<Reducer>(context.simd(), spmm, traversal, first,
                            std::min(width, first + tuning.slice_columns));
    }
    finish_split_rows<Reducer>(spmm, traversal);
  });
}

void run(Context& context, const DirectLaunch& op) {
  with_reducer(op.spmm.reduce, [&]<class Reducer>(Reducer) {
    reduce_pairs<Reducer>(context.simd(), op);
    finish_split_rows<Reducer>(op.spmm, op.traversal);
  });
}

}  // namespace vicinal::cpu
