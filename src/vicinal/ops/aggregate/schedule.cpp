#include "vicinal/ops/aggregate/schedule.hpp"

#include <algorithm>
#include <limits>

#include <fmt/core.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

Chunk make_chunk(Index first, Index length, NodeId row, Index slot) {
  return {first << Chunk::length_bits | length, row, static_cast<std::int32_t>(slot)};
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

Schedule make_schedule(const Csr& matrix, const std::vector<NodeId>& order,
                       ScheduleOptions options) {
  const Index limit = options.chunk_length;
  if (limit < 1 || limit > Chunk::longest ||
      matrix.entries() / limit > std::numeric_limits<std::int32_t>::max() / 2) {
    throw InputError(fmt::format("chunks of {} do not suit {} edges; choose up to {}", limit,
                                 matrix.entries(), Chunk::longest));
  }
  const CsrView view = view_of(matrix);
  const Index most_chunks = matrix.rows + matrix.entries() / limit;
  require_host_bytes(most_chunks * Index{sizeof(Chunk)});
  Schedule schedule;
  schedule.chunks.reserve(most_chunks);
  for (NodeId place = 0; place < matrix.rows; ++place) {
    const NodeId row = order.empty() ? place : order[place];
    const Index length = view.length(row);
    if (length <= limit) {
      schedule.chunks.push_back(make_chunk(view.offsets[row], length, row, -1));
      continue;
    }
    schedule.split_rows.push_back({.row = row,
                                   .first_slot = static_cast<std::int32_t>(schedule.slots),
                                   .slots = static_cast<std::int32_t>(ceil_div(length, limit))});
    for (Index done = 0; done < length; done += limit) {
      schedule.chunks.push_back(make_chunk(view.offsets[row] + done, std::min(limit, length - done),
                                           row, schedule.slots++));
    }
  }
  if (options.sort_window > 1) sort_windows(schedule.chunks, view, options.sort_window);
  return schedule;
}

}  // namespace vicinal
