#include "vicinal/fdtd/layout.hpp"

#include <algorithm>
#include <limits>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal::fdtd {
namespace {

/// Rows must be long and planes many, so a flat problem's thin axis goes between the two.
int choose_turn(const Problem& problem, int pack_cells, int ranks) {
  int best = -1;
  double least = std::numeric_limits<double>::infinity();
  for (int turn = 0; turn < 3; ++turn) {
    const Index planes = problem.axes[turn].cells() / ranks;
    if (planes == 0) continue;
    const Index cells = problem.axes[(turn + 2) % 3].cells();
    double cost = static_cast<double>((round_up(cells, pack_cells) + 8) * (planes + deepest_pass)) /
                  static_cast<double>(cells * planes);
    // Unturned, a loss that is the same for all z takes no memory.
    if (turn > 0) cost *= 1.3;
    if (cost < least) best = turn;
    least = std::min(least, cost);
  }
  if (best >= 0) return best;
  throw InputError(fmt::format("the domain is only {} cells long, too few for {} ranks; use fewer",
                               std::ranges::max(problem.size()), ranks));
}

Polarization polarization_of(const Problem& problem, int rows_axis) {
  const Axis& axis = problem.axes[rows_axis];
  if (axis.cells() > 1 || !axis.periodic || axis.phase != 0) return Polarization::both;
  const auto normal = std::ranges::count(problem.sources, rows_axis, &Source::component);
  if (normal == 0) return Polarization::h_normal;
  return normal == std::ssize(problem.sources) ? Polarization::e_normal : Polarization::both;
}

Partition even_slabs(Index planes, int ranks) {
  std::vector<Index> starts(ranks + 1);
  for (int rank = 0; rank <= ranks; ++rank) starts[rank] = planes * rank / ranks;
  return {{}, starts};
}

}  // namespace

SlabLayout::SlabLayout(const Problem& problem, int pack_cells, int rank, int ranks)
    : problem_(&problem),
      pack_cells_(pack_cells),
      turn_(choose_turn(problem, pack_cells, ranks)),
      partition_(even_slabs(axis(0).cells(), ranks)),
      first_(partition_.start(rank)) {
  if (ranks > 1 || axis(0).periodic) {
    ghosts_ = static_cast<int>(std::min<Index>(ghosts_, axis(0).cells() / ranks));
  }
  grid_.planes = static_cast<int>(partition_.size(rank)) + 2 * ghosts_;
  grid_.rows = static_cast<int>(axis(1).cells());
  grid_.row_cells = static_cast<int>(axis(2).cells());
  grid_.columns = static_cast<int>(ceil_div(grid_.row_cells, pack_cells));
  grid_.wraps_within_pack = axis(2).periodic && grid_.row_cells % pack_cells != 0;
  grid_.polarization = polarization_of(problem, (turn_ + 1) % 3);
  grid_.parts = problem.is_complex() ? 2 : 1;
  grid_.poles = static_cast<int>(problem.poles.size());

  const int psi_planes = number_slots(0, grid_.planes);
  const int psi_rows = number_slots(1, grid_.rows);
  grid_.psi_columns = number_slots(2, grid_.columns);
  grid_.has_outer_layers = psi_planes + psi_rows > 0;
  // Fields start on whole sectors. Were they a power of two apart, they would share a cache's sets.
  const auto padded = [](Index packs) { return round_up(packs, 4) + (packs >= 128 ? 4 : 0); };
  grid_.field_stride = padded(grid_.place(grid_.rows, 0));
  grid_.psi_stride = {grid_.field_stride, padded(grid_.place(psi_rows, 0)),
                      padded(Index{grid_.rows} * grid_.psi_columns)};
  grid_.psi_start[2] = grid_.field_stride * 6 * (1 + grid_.poles);
  for (const int a : {1, 0}) {
    grid_.psi_start[a] = grid_.psi_start[a + 1] + 4 * grid_.psi_stride[a + 1];
  }

  plane_starts_.push_back(0);
  for (const std::int32_t slot : slots_[0]) {
    const Index packs = grid_.psi_start[0] + (slot >= 0 ? 4 * grid_.psi_stride[0] : 0);
    plane_starts_.push_back(plane_starts_.back() + packs * grid_.parts);
  }
}

int SlabLayout::number_slots(int a, int count) {
  const int width = a == 2 ? pack_cells_ : 1;
  int slots = 0;
  for (int i = 0; i < count; ++i) {
    const Index first = a == 0 ? plane_index(i) : Index{i} * width;
    bool absorbs = false;
    for (Index cell = first; first >= 0 && cell < std::min(first + width, axis(a).cells());
         ++cell) {
      absorbs |= axis(a).grades[cell][0].sigma > 0 || axis(a).grades[cell][1].sigma > 0;
    }
    slots_[a].push_back(absorbs ? slots++ : -1);
  }
  return slots;
}

Index SlabLayout::plane_index(int plane) const {
  const Index index = first_ + plane - ghosts_;
  const Index planes = axis(0).cells();
  if (axis(0).periodic) return (index + planes) % planes;
  return index >= 0 && index < planes ? index : -1;
}

Cell SlabLayout::cell(Index plane_index, Index row, Index row_cell) const {
  Cell cell;
  cell[turn_] = plane_index;
  cell[(turn_ + 1) % 3] = row;
  cell[(turn_ + 2) % 3] = row_cell;
  return cell;
}

}  // namespace vicinal::fdtd
