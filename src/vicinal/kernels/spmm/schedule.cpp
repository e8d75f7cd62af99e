#include "vicinal/kernels/spmm/schedule.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

RowPart part_of(const CsrView& matrix, Index row, EntryRange entries, bool first_pass) {
  const bool ends = entries.end == matrix.offsets[row + 1];
  if (first_pass) return ends ? RowPart::all : RowPart::first;
  return ends ? RowPart::last : RowPart::middle;
}

struct Counts {
  Index chunks = 0;
  Index split_rows = 0;
  Index slots = 0;
};

struct Records {
  std::span<Chunk> chunks;
  std::span<SplitRow> split_rows;
};

/// Left unwritten, so that all threads share the first touch of its pages.
template <class Record>
std::span<Record> allocate_records(Tensor& bytes, Index count) {
  bytes = Tensor::host(DType::int8, {count * Index{sizeof(Record)}});
  return {reinterpret_cast<Record*>(bytes.storage().data.get()), static_cast<std::size_t>(count)};
}

/// Counts a row's chunks, and writes them if there is a schedule.
void cut_row(const Csr& matrix, NodeId row, const ScheduleOptions& options, Counts& next,
             const Records* schedule) {
  const CsrView view = view_of(matrix);
  const bool first_pass = options.columns.first == 0;
  const EntryRange entries = first_pass && options.columns.end == matrix.columns
                                 ? EntryRange{view.offsets[row], view.offsets[row + 1]}
                                 : entries_in(view, row, options.columns);
  const Index length = entries.size();
  if (length == 0 && !first_pass) return;
  const Index limit = options.chunk_length;
  const Index pieces = length <= limit ? 0 : ceil_div(length, limit);
  const Counts at = next;
  next = {at.chunks + std::max<Index>(pieces, 1), at.split_rows + std::min<Index>(pieces, 1),
          at.slots + pieces};
  if (schedule == nullptr) return;
  const RowPart part = part_of(view, row, entries, first_pass && !options.resumes);
  if (pieces == 0) {
    schedule->chunks[at.chunks] = Chunk::of(entries.first, length, row, Chunk::whole_row(part));
    return;
  }
  schedule->split_rows[at.split_rows] = {row, static_cast<std::int32_t>(at.slots),
                                         static_cast<std::int32_t>(pieces), part};
  for (Index i = 0; i < pieces; ++i) {
    schedule->chunks[at.chunks + i] = Chunk::of(
        entries.first + i * limit, std::min(limit, length - i * limit), row, at.slots + i);
  }
}

void sort_windows(std::span<Chunk> chunks, const CsrView& matrix, Index window) {
  // Among the full chunks of long rows, those over the same columns come together.
  const auto comes_first = [&](const Chunk& a, const Chunk& b) {
    if (a.length() != b.length()) return a.length() > b.length();
    if ((a.slot < 0) != (b.slot < 0) || a.slot < 0) return a.slot >= 0 && b.slot < 0;
    return matrix.indices[a.first() + a.length() / 2] < matrix.indices[b.first() + b.length() / 2];
  };
  parallel_blocks(std::ssize(chunks), window, [&](Index begin, Index end) {
    std::stable_sort(chunks.begin() + begin, chunks.begin() + end, comes_first);
  });
}

}  // namespace

EntryRange entries_in(const CsrView& matrix, Index row, ColumnRange columns) {
  const NodeId* end = matrix.indices + matrix.offsets[row + 1];
  const NodeId* first = std::lower_bound(matrix.indices + matrix.offsets[row], end, columns.first);
  return {first - matrix.indices, std::lower_bound(first, end, columns.end) - matrix.indices};
}

void require_chunkable(const Csr& matrix, Index chunk_length) {
  if (chunk_length < 1 || chunk_length > Chunk::longest ||
      matrix.entries() / chunk_length > std::numeric_limits<std::int32_t>::max() / 2) {
    throw InputError(fmt::format("chunks of {} do not suit {} edges; choose up to {}", chunk_length,
                                 matrix.entries(), Chunk::longest));
  }
  require_host_bytes((matrix.rows + matrix.entries() / chunk_length) * Index{sizeof(Chunk)});
}

Schedule make_schedule(const Csr& matrix, const std::vector<NodeId>& order,
                       ScheduleOptions options) {
  require_chunkable(matrix, options.chunk_length);
  const CsrView view = view_of(matrix);
  // Each block of rows is gone through twice: to count what it makes, and to put that in its place.
  constexpr Index block = 1 << 14;
  std::vector<Counts> starts(ceil_div(matrix.rows, block) + 1);
  const auto cut = [&](Index begin, Index end, Counts& next, const Records* schedule) {
    for (Index place = begin; place < end; ++place) {
      cut_row(matrix, order.empty() ? static_cast<NodeId>(place) : order[place], options, next,
              schedule);
    }
  };
  parallel_blocks(matrix.rows, block, [&](Index begin, Index end) {
    Counts counts;
    cut(begin, end, counts, nullptr);
    starts[begin / block + 1] = counts;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin(), [](Counts a, Counts b) {
    return Counts{a.chunks + b.chunks, a.split_rows + b.split_rows, a.slots + b.slots};
  });
  Schedule schedule{.slots = starts.back().slots};
  const Records records{allocate_records<Chunk>(schedule.chunks, starts.back().chunks),
                        allocate_records<SplitRow>(schedule.split_rows, starts.back().split_rows)};
  parallel_blocks(matrix.rows, block, [&](Index begin, Index end) {
    Counts next = starts[begin / block];
    cut(begin, end, next, &records);
  });
  if (options.sort_window > 1) sort_windows(records.chunks, view, options.sort_window);
  return schedule;
}

}  // namespace vicinal
