#include "vicinal/kernels/topology/edge_list.hpp"

#include <algorithm>
#include <limits>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/kernels/sample/lists.hpp"
#include "vicinal/kernels/topology/kernels.hpp"

namespace vicinal {
namespace {

/// A small plan's arrays share one allocation, since each costs as much as a kernel. A large one's
/// have their own, since tuning frees some.
class Arrays {
 public:
  Arrays(Context& context, Index shared_bytes)
      : context_(&context), rest_(shared_bytes > 0 ? context.allocate(shared_bytes) : Storage()) {}

  template <class T>
  Tensor take(DType dtype, Index count) {
    const Layout layout = Layout::contiguous(dtype, {count * Index{sizeof(T)} / size_of(dtype)});
    if (!rest_.data) return context_->empty(layout);
    Tensor taken(rest_, layout);
    rest_ = rest_.from(layout.bytes());
    return taken;
  }

 private:
  Context* context_;
  Storage rest_;
};

template <class T>
T* address(const Tensor& tensor) {
  return reinterpret_cast<T*>(tensor.storage().data.get());
}

/// Of one side, at most.
Index bytes_for(const ListedEntries& entries, Index most_split) {
  constexpr Index per_row = sizeof(Index) + sizeof(Chunk);
  constexpr Index per_entry = sizeof(Index) + sizeof(NodeId);
  constexpr Index per_split = sizeof(Chunk) + sizeof(SplitRow);
  constexpr Index counts_and_padding = 512;
  return entries.rows * per_row + entries.count() * per_entry + most_split * per_split +
         counts_and_padding;
}

/// The arrays of one side or of both, and the op that fills them.
struct SortJob {
  SortJob(Context& context, const ListedEntries& entries, const Tuning& tuning, int side_count,
          bool is_large)
      : op{.side_count = side_count, .orders_columns = is_large} {
    const Index count = entries.count();
    const Index most_split = count / tuning.chunk_length;
    const Index bytes = bytes_for(entries, most_split) +
                        (side_count - 1) * bytes_for(entries.transposed(), most_split);
    Arrays arrays(context, is_large ? 0 : bytes);
    counts = arrays.take<SortCounts>(DType::int64, side_count);
    const Tensor numbers = arrays.take<Index>(DType::int64, side_count * count);
    for (int s = 0; s < side_count; ++s) {
      const ListedEntries side = s == 0 ? entries : entries.transposed();
      const ScheduledMatrix matrix{
          .rows = side.rows,
          .columns = side.columns,
          .indices = arrays.take<NodeId>(DType::int32, count),
          .tuning = tuning,
          .chunks = arrays.take<Chunk>(DType::int8, side.rows + most_split),
          .split_rows = arrays.take<SplitRow>(DType::int8, most_split)};
      sides.push_back({matrix, arrays.take<Index>(DType::int64, side.rows + 1),
                       numbers.slice(0, s * count, count), count});
      op.sides.at(s) = {side,
                        tuning.chunk_length,
                        address<Index>(sides.back().offsets),
                        address<NodeId>(matrix.indices),
                        address<Index>(sides.back().numbers),
                        address<Chunk>(matrix.chunks),
                        address<SplitRow>(matrix.split_rows),
                        address<SortCounts>(counts) + s};
    }
    if (const Index needed = workspace_bytes(context, op); needed > 0) {
      workspace = context.allocate(needed);
    }
  }

  Sort op;
  Tensor counts;
  std::vector<SortedEdges> sides;
  Storage workspace;
};

void cut(Tensor& array, Index size) {
  array = array.slice(0, 0, size);
}

void cut_schedule(ScheduledMatrix& matrix, Index split_rows, Index later_chunks) {
  cut(matrix.chunks, (matrix.rows + later_chunks) * Index{sizeof(Chunk)});
  cut(matrix.split_rows, split_rows * Index{sizeof(SplitRow)});
  matrix.slots = split_rows + later_chunks;
}

/// Empty if an entry is stray.
std::vector<SortedEdges> sort(Context& context, const ListedEntries& entries, const Tuning& tuning,
                              bool is_large) {
  SortJob job(context, entries, tuning, is_large ? 1 : 2, is_large);
  run(context, job.op, job.workspace);
  const Tensor on_host = context.download(job.counts);
  for (const SortCounts* found = address<SortCounts>(on_host); SortedEdges& side : job.sides) {
    if (found->strays > 0) return {};
    cut(side.numbers, found->kept);
    cut(side.matrix.indices, found->kept);
    cut_schedule(side.matrix, found->split_rows, found->later_chunks);
    ++found;
  }
  return job.sides;
}

ListedEntries by_target(const EdgeList& edges) {
  return {Integers::of(edges.targets),
          Integers::of(edges.sources),
          nullptr,
          edges.sources.size(),
          edges.target_count,
          edges.source_count,
          edges.renews_loops,
          edges.is_by_target && !edges.renews_loops};
}

Tuning tuning_for(const Context& context, const ListedEntries& entries) {
  Tuning tuning = default_tuning(context, std::max(entries.rows, entries.columns), entries.count());
  tuning.order = VisitOrder::as_given;
  return tuning;
}

void validate(const Context& context, const EdgeList& edges) {
  for (const Tensor* ids : {&edges.sources, &edges.targets}) {
    if ((ids->dtype() != DType::int32 && ids->dtype() != DType::int64) || ids->rank() != 1 ||
        ids->dtype() != edges.sources.dtype() || ids->shape() != edges.sources.shape() ||
        !ids->is_contiguous() || ids->device() != context.device()) {
      throw InputError(fmt::format(
          "sources and targets must be two like, contiguous vectors of int32 or int64 on {}",
          context.device().name()));
    }
  }
  // A key holds two ids, and the rows that stand for none.
  constexpr Index most = std::numeric_limits<NodeId>::max() - 1;
  for (const Index count : {edges.source_count, edges.target_count}) {
    if (count >= 0 && count <= most) continue;
    throw InputError(fmt::format("a graph cannot have {} nodes; the limit is {}", count, most));
  }
}

void refuse_strays(Context& context, const Tensor& ids, Index count, const char* end) {
  const Tensor on_host = context.download(ids);
  const Integers nodes = Integers::of(on_host);
  for (Index e = 0; e < ids.size(); ++e) {
    if (nodes[e] >= 0 && nodes[e] < count) continue;
    throw RangeError(fmt::format("the {0} of edge {1} is {2}, but there are {3} {0} nodes, from 0",
                                 end, e, nodes[e], count));
  }
}

}  // namespace

std::vector<SortedEdges> sort_edges(Context& context, const EdgeList& edges) {
  validate(context, edges);
  const ListedEntries entries = by_target(edges);
  std::vector<SortedEdges> sides = sort(context, entries, tuning_for(context, entries),
                                        entries.count() >= EdgeList::least_large);
  if (!sides.empty()) return sides;
  refuse_strays(context, edges.sources, edges.source_count, "source");
  refuse_strays(context, edges.targets, edges.target_count, "target");
  throw InputError("the edges changed while they were read; leave them alone until then");
}

SortedEdges sort_padded(Recording& recording, const EdgeList& edges, End end) {
  Context& context = recording.context();
  const ListedEntries entries =
      end == End::target ? by_target(edges) : by_target(edges).transposed();
  Tuning tuning = tuning_for(context, entries);
  // A sample reads most rows once, so narrow slices would only read its indices more often.
  if (context.on_gpu()) tuning.slice_columns = 256;
  const SortJob job(context, entries, tuning, 1, false);
  recording.add([&context, job] { run(context, job.op, job.workspace); });
  SortedEdges sorted = job.sides.front();
  const Index most_split = std::ssize(sorted.matrix.split_rows.records<SplitRow>());
  const std::vector<Index> room =
      recording.room_for(job.counts.slice(0, offsetof(SortCounts, split_rows) / sizeof(Index), 2));
  const PadSchedule pad{job.op.sides.front(), std::min(room[0], most_split),
                        std::min(room[1], most_split)};
  record(recording, std::max(pad.split_rows, pad.later_chunks), pad);
  cut_schedule(sorted.matrix, pad.split_rows, pad.later_chunks);
  return sorted;
}

SortedEdges transpose(Context& context, const SortedEdges& edges) {
  const ScheduledMatrix& matrix = edges.matrix;
  const Index count = matrix.indices.size();
  const Tensor rows = context.empty(matrix.indices.layout());
  run(context, EachEntry{EachEntry::Kind::row,
                         {edges.offsets.data<Index>()},
                         matrix.rows,
                         count,
                         rows.data<NodeId>()});
  const ListedEntries entries{Integers::of(matrix.indices),
                              Integers::of(rows),
                              edges.numbers.data<Index>(),
                              count,
                              matrix.columns,
                              matrix.rows,
                              false};
  SortedEdges sorted = sort(context, entries, matrix.tuning, true).at(0);
  sorted.count = edges.count;
  return sorted;
}

}  // namespace vicinal
