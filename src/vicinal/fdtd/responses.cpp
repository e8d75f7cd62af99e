#include "vicinal/fdtd/responses.hpp"

#include <algorithm>
#include <cstring>

#include "vicinal/core/half.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal::fdtd {
namespace {

constexpr Index bytes_at_once = 1 << 20;

Tensor copy_of(const Tensor& table) {
  Tensor copy = Tensor::host(table.dtype(), table.shape());
  parallel_blocks(table.layout().bytes(), bytes_at_once, [&](Index begin, Index end) {
    std::memcpy(copy.storage().data.get() + begin, table.storage().data.get() + begin, end - begin);
  });
  return copy;
}

enum class Cells : std::uint8_t { fixed, changing };

void fill_line(Responses& all, const Problem& problem, const SlabLayout& layout, Index line,
               Cells which) {
  const Grid& grid = layout.grid();
  const Index field = line / grid.rows;
  const auto row = static_cast<int>(line % grid.rows);
  const Index index = layout.plane_index(static_cast<int>(field / 3));
  if (index < 0 || !is_live(grid.polarization, electric, static_cast<int>(field % 3))) return;
  const Index pack = layout.pack_cells();
  const Index start = (field * grid.field_stride + grid.place(row, 0)) * pack;
  const auto component = static_cast<int>((field + layout.turn()) % 3);
  Responses::Line own = all.lines[line];
  const auto fill = [&](Index first, Index end) {
    for (Index i = first; i < end; ++i) {
      const Response response = response_at(problem, component, layout.cell(index, row, i));
      own.least_epsilon = std::min(own.least_epsilon, response.epsilon);
      if (response.gain == 0) continue;
      put(all.gains, start + i, response.gain);
      put(all.losses, start + i, response.loss);
      for (Index p = 0; p < grid.poles; ++p) {
        const Index later_fields = 3 * (field / 3 * (grid.poles - 1) + p);
        put(all.drives, start + later_fields * grid.field_stride * pack + i,
            response.drives[p] / 2);
      }
      own.add_loss(response.loss);
    }
  };
  const Box& box = problem.changing;
  const int along = (layout.turn() + 2) % 3;
  const bool is_crossed = box.holds(layout.cell(index, row, box.first[along]));
  const Index first = is_crossed ? box.first[along] : 0;
  const Index end = is_crossed ? std::min<Index>(first + box.size[along], grid.row_cells) : 0;
  if (which == Cells::changing) {
    fill(first, end);
  } else {
    fill(0, first);
    fill(end, grid.row_cells);
  }
  all.lines[line] = own;
}

void fill(Responses& all, const Problem& problem, const SlabLayout& layout, Cells which) {
  parallel_attempts(std::ssize(all.lines), rows_per_block(layout.grid().row_cells),
                    [&](Index begin, Index end) {
                      for (Index i = begin; i < end; ++i) fill_line(all, problem, layout, i, which);
                    });
}

Responses fixed_responses(const Problem& problem, const SlabLayout& layout, DType storage) {
  const Grid& grid = layout.grid();
  const Index values = layout.response_packs() * layout.pack_cells();
  Responses all{zeroed_table(storage, values), zeroed_table(storage, values),
                zeroed_table(storage, values * grid.poles),
                std::vector<Responses::Line>(Index{3} * grid.planes * grid.rows)};
  fill(all, problem, layout, Cells::fixed);
  return all;
}

}  // namespace

Tensor zeroed_table(DType dtype, Index count) {
  Tensor table = Tensor::host(dtype, {count});
  std::byte* data = table.storage().data.get();
  parallel_blocks(table.storage().bytes, bytes_at_once,
                  [&](Index begin, Index end) { std::memset(data + begin, 0, end - begin); });
  return table;
}

void put(const Tensor& table, Index place, double value) {
  void* data = table.storage().data.get();
  if (table.dtype() == DType::float32) {
    static_cast<float*>(data)[place] = static_cast<float>(value);
  } else {
    static_cast<std::uint16_t*>(data)[place] = to_float16(static_cast<float>(value));
  }
}

Responses ResponseCache::outside(const Problem& problem, const SlabLayout& layout, DType storage) {
  const Grid& grid = layout.grid();
  const std::array<Index, 6> key{layout.plane_index(layout.begin()),
                                 grid.planes,
                                 layout.turn(),
                                 layout.pack_cells(),
                                 size_of(storage),
                                 static_cast<Index>(grid.polarization)};
  // Ranks fill theirs at once.
  std::unique_lock lock(mutex_);
  if (!slabs_.contains(key)) {
    lock.unlock();
    Responses made = fixed_responses(problem, layout, storage);
    lock.lock();
    slabs_.emplace(key, std::move(made));
  }
  const Responses& kept = slabs_.at(key);
  lock.unlock();
  return {copy_of(kept.gains), copy_of(kept.losses), copy_of(kept.drives), kept.lines};
}

Responses responses_of(const Problem& problem, const SlabLayout& layout, DType storage) {
  Responses all = problem.cache ? problem.cache->outside(problem, layout, storage)
                                : fixed_responses(problem, layout, storage);
  fill(all, problem, layout, Cells::changing);
  return all;
}

}  // namespace vicinal::fdtd
