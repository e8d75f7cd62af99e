#include "vicinal/kernels/spmm/schedule.hpp"

#include <algorithm>
#include <limits>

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

void sort_windows(std::vector<Chunk>& chunks, const CsrView& matrix, Index window) {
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
  const Index limit = options.chunk_length;
  require_chunkable(matrix, limit);
  const CsrView view = view_of(matrix);
  const bool first_pass = options.columns.first == 0;
  const bool only_pass = first_pass && options.columns.end == matrix.columns;
  Schedule schedule;
  schedule.chunks.reserve(matrix.rows + matrix.entries() / limit);
  for (NodeId place = 0; place < matrix.rows; ++place) {
    const NodeId row = order.empty() ? place : order[place];
    const EntryRange entries = only_pass ? EntryRange{view.offsets[row], view.offsets[row + 1]}
                                         : entries_in(view, row, options.columns);
    const Index length = entries.size();
    if (length == 0 && !first_pass) continue;
    const RowPart part = part_of(view, row, entries, first_pass && !options.resumes);
    if (length <= limit) {
      schedule.chunks.push_back(Chunk::of(entries.first, length, row, Chunk::whole_row(part)));
      continue;
    }
    schedule.split_rows.push_back({.row = row,
                                   .first_slot = static_cast<std::int32_t>(schedule.slots),
                                   .slots = static_cast<std::int32_t>(ceil_div(length, limit)),
                                   .part = part});
    for (Index done = 0; done < length; done += limit) {
      schedule.chunks.push_back(
          Chunk::of(entries.first + done, std::min(limit, length - done), row, schedule.slots++));
    }
  }
  if (options.sort_window > 1) sort_windows(schedule.chunks, view, options.sort_window);
  return schedule;
}

}  // namespace vicinal
