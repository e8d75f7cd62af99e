#include "vicinal/io/entries.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/io/entry_pool.hpp"

namespace vicinal {

void require_room(Index bytes, double fraction_read) {
  // Half of what the lines so far suggest, since later ones may have longer numbers.
  if (fraction_read <= 0) return;
  require_host_bytes(static_cast<Index>(static_cast<double>(bytes) * (1 / fraction_read - 1) / 2));
}

void Entries::add(EntryBlock block, double fraction_read) {
  count += block.size();
  if (blocks.size() % 64 == 0) require_room(count * (block.values.empty() ? 8 : 12), fraction_read);
  blocks.push_back(std::move(block));
}

void Entries::gather(Index items, bool with_values,
                     const std::function<void(Index, Index, EntryBuffer&)>& fill) {
  constexpr Index block = 1 << 17;
  require_host_bytes(8 * items);
  std::vector<EntryBlock> gathered(ceil_div(items, block));
  EntryPool pool;
  parallel_attempts(items, block, [&](Index begin, Index end) {
    EntryBuffer buffer = pool.buffer(end - begin, with_values);
    fill(begin, end, buffer);
    gathered[begin / block] = buffer.block();
  });
  for (EntryBlock& one : gathered) add(std::move(one));
}

void Entries::transpose() {
  std::swap(rows, columns);
  for (EntryBlock& block : blocks) std::swap(block.rows, block.columns);
}

}  // namespace vicinal
