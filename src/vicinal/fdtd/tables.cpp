#include "vicinal/fdtd/tables.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "vicinal/core/half.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/fdtd/sampled.hpp"

namespace vicinal::fdtd {
namespace {

/// A power of two that makes the strongest source add about 4 in a step. That leaves float16 four
/// decades above for a resonance, and as many below before it loses digits.
double scale_for_float16(const Problem& problem) {
  std::vector<double> added(problem.sources.size() + 1);
  parallel_attempts(std::ssize(problem.sources), 1, [&](Index number, Index) {
    const Source& source = problem.sources[number];
    double peak = 0;
    for (const float value : problem.waveforms[source.waveform]) {
      peak = std::max<double>(peak, std::abs(value));
    }
    double own = 0;
    for (Index i = 0; i < source.box.cells(); ++i) {
      own = std::max(own, std::abs(strength_at(problem, source, source.box.cell(i))));
    }
    added[number] = peak * own;
  });
  const double most = std::ranges::max(added);
  return most > 0 ? std::exp2(std::clamp(2 - std::ilogb(most), -100, 100)) : 1;
}

struct PlacedInjection {
  Index pack;  ///< among all the slab's planes
  int component;
  int waveform;
  int cell;  ///< of the pack
  float strength;

  auto key() const { return std::tuple(pack, component, waveform); }
};

std::vector<PlacedInjection> injections_of(const Problem& problem, const SlabLayout& layout,
                                           const Source& source, double scale) {
  std::vector<PlacedInjection> list;
  const int turn = layout.turn();
  for (int plane = 0; plane < layout.grid().planes; ++plane) {
    const Index index = layout.plane_index(plane);
    Box part = source.box;
    if (index < part.first[turn] || index >= part.first[turn] + part.size[turn]) continue;
    part.first[turn] = index;
    part.size[turn] = 1;
    for (Index i = 0; i < part.cells(); ++i) {
      const Cell cell = part.cell(i);
      const auto strength = static_cast<float>(scale * strength_at(problem, source, cell));
      if (strength == 0) continue;
      const auto [column, within] =
          std::div(static_cast<int>(cell[(turn + 2) % 3]), layout.pack_cells());
      const Index place = layout.grid().place(static_cast<int>(cell[(turn + 1) % 3]), column);
      list.push_back({plane * layout.grid().field_stride + place,
                      (source.component + 3 - turn) % 3 + 3 * source.part,
                      static_cast<int>(source.waveform), within, strength});
    }
  }
  return list;
}

}  // namespace

Tables::Tables(Context& context, const Problem& problem, const SlabLayout& layout,
               const Kernels& kernels)
    : context_(&context),
      problem_(&problem),
      layout_(&layout),
      storage_(kernels.storage),
      grid_(layout.grid()),
      field_scale_(storage_ == DType::float16 ? scale_for_float16(problem) : 1) {
  grid_.plane_starts = static_cast<const Index*>(keep(Tensor::of(layout.plane_starts())));
  const auto dt = static_cast<float>(problem.dt);
  grid_.dt_word =
      storage_ == DType::float32 ? std::bit_cast<std::uint32_t>(dt) : to_float16(dt) * 0x10001U;
  grid_.is_even = true;
  for (int a = 0; a < 3; ++a) add_axis(a);
  add_poles();
  const Responses responses = problem.epsilon.values
                                  ? sampled_responses(context, problem, layout, kernels)
                                  : responses_of(problem, layout, storage_);
  add_responses(responses);
  const Tensor gains = context.to_device(responses.gains);
  grid_.gains = keep(gains);
  add_sources(kernels, gains);
  add_waveforms();
}

const void* Tables::keep(const Tensor& table) {
  return kept_.emplace_back(context_->to_device(table)).storage().data.get();
}

template <std::size_t Count, class ValuesAt>
const void* Tables::along_axis(int a, const ValuesAt& values_at) {
  const Index pack = layout_->pack_cells();
  const Index cells = std::ssize(layout_->slots(a)) * pack;
  const Tensor table = zeroed_table(storage_, 2 * Index{Count} * cells);
  for (Index i = 0; i < cells; ++i) {
    const Index index = a == 2   ? i
                        : a == 1 ? i / pack
                                 : layout_->plane_index(static_cast<int>(i / pack));
    for (const int side : {electric, magnetic}) {
      const std::array<double, Count> values = values_at(index, side);
      for (Index k = 0; k < Index{Count}; ++k) {
        put(table, ((i / pack * 2 + side) * Index{Count} + k) * pack + i % pack, values[k]);
      }
    }
  }
  return keep(table);
}

void Tables::add_axis(int a) {
  const Axis& axis = layout_->axis(a);
  const auto is_inside = [&](Index index) { return index >= 0 && index < axis.cells(); };
  grid_.slots[a] = static_cast<const std::int32_t*>(keep(Tensor::of(layout_->slots(a))));
  // Padding and what is behind a wall get a metric of zero, which keeps H zero there.
  grid_.stretches[a] = along_axis<3>(a, [&](Index index, int side) -> std::array<double, 3> {
    if (!is_inside(index)) return {};
    const Stretch stretch = stretch_of(axis.grades[index][side], problem_->dt);
    grid_.is_even &= a == 2 || static_cast<float>(stretch.metric) == 1;
    return {stretch.metric, stretch.take, stretch.keep};
  });
  if (grid_.parts > 1) {
    grid_.turns[a] = along_axis<2>(a, [&](Index index, int side) {
      const bool is_end = index == (side == electric ? 0 : axis.cells() - 1);
      const double phase = !is_end ? 0 : side == electric ? -axis.phase : axis.phase;
      return std::array{std::cos(phase), std::sin(phase)};
    });
  }
  if (grid_.poles == 0) return;
  grid_.fades[a] = along_axis<1>(a, [&](Index index, int half) {
    return std::array{is_inside(index) ? std::exp(-axis.grades[index][half].fading * problem_->dt)
                                       : 0};
  });
}

void Tables::add_poles() {
  const Index pack = layout_->pack_cells();
  const Tensor table = zeroed_table(storage_, 2 * pack * grid_.poles);
  for (Index i = 0; i < pack * grid_.poles; ++i) {
    const PoleStep step = step_of(problem_->poles[i / pack], problem_->dt);
    const Index place = i / pack * 2 * pack + i % pack;
    put(table, place, step.keep);
    put(table, place + pack, step.spring);
  }
  grid_.pole_steps = keep(table);
}

void Tables::add_responses(const Responses& responses) {
  using Line = Responses::Line;
  const std::vector<Line>& lines = responses.lines;
  const Index pack = layout_->pack_cells();
  const Tensor row_losses = zeroed_table(storage_, std::ssize(lines) * pack);
  parallel_for(std::ssize(lines), rows_per_block(pack), [&](Index line) {
    for (Index i = 0; i < pack && lines[line].loss > 0; ++i) {
      put(row_losses, line * pack + i, lines[line].loss);
    }
  });
  least_epsilon_ = std::ranges::min(lines, {}, &Line::least_epsilon).least_epsilon;
  const bool by_cell = std::ranges::any_of(lines, &Line::is_uneven);
  grid_.has_losses = by_cell || std::ranges::max(lines, {}, &Line::loss).loss > 0;
  grid_.drives = keep(responses.drives);
  grid_.losses = keep(by_cell ? responses.losses : row_losses);
  grid_.loss_stride = by_cell ? grid_.field_stride : grid_.rows;
  grid_.loss_columns = by_cell ? grid_.columns : 1;
}

void Tables::add_sources(const Kernels& kernels, const Tensor& gains) {
  std::vector<std::vector<PlacedInjection>> parts(problem_->sources.size());
  parallel_attempts(std::ssize(parts), 1, [&](Index i, Index) {
    parts[i] = injections_of(*problem_, *layout_, problem_->sources[i], field_scale_);
  });
  std::vector<PlacedInjection> list;
  for (const auto& part : parts) list.insert(list.end(), part.begin(), part.end());
  if (list.size() > std::numeric_limits<std::int32_t>::max() / 2) {
    throw MemoryError("the sources cover more than 2^30 cells of one rank; use more ranks");
  }
  std::ranges::stable_sort(list, {}, &PlacedInjection::key);
  std::vector<Marking::Lit> lit;
  sources_by_row_.resize(grid_.rows);
  std::vector<Injection> injections;
  std::vector<float> strengths;
  const Index cells = layout_->pack_cells();
  for (std::size_t i = 0; i < list.size(); ++i) {
    const PlacedInjection& next = list[i];
    if (i == 0 || list[i - 1].pack != next.pack) {
      lit.push_back({next.pack, static_cast<std::int32_t>(injections.size())});
      ++sources_by_row_[next.pack % grid_.field_stride / grid_.columns];
    }
    if (i == 0 || list[i - 1].key() != next.key()) {
      injections.push_back({next.waveform, static_cast<std::int16_t>(next.component)});
      strengths.resize(strengths.size() + cells);
    }
    strengths[strengths.size() - cells + next.cell] += next.strength;
    if (i + 1 < list.size() && list[i + 1].pack == next.pack) continue;
    if (injections.size() % 2 == 1) {
      injections.push_back({.component = -1});
      strengths.resize(strengths.size() + cells);
    }
    injections.back().is_last = 1;
  }
  const Tensor firsts = context_->zeros(DType::int32, {grid_.planes * grid_.field_stride});
  if (!lit.empty()) {
    kernels.mark({.lit = static_cast<const Marking::Lit*>(keep(Tensor::of_records(lit))),
                  .count = std::ssize(lit),
                  .field_stride = grid_.field_stride,
                  .pack_bytes = cells * size_of(storage_),
                  .sign_byte = size_of(storage_) - 1,
                  .gains = reinterpret_cast<std::uint8_t*>(gains.storage().data.get()),
                  .first_injections = firsts.data<std::int32_t>()});
  }
  grid_.first_injections = static_cast<const std::int32_t*>(keep(firsts));
  grid_.injections = static_cast<const Injection*>(keep(Tensor::of_records(injections)));
  grid_.strengths = static_cast<const float*>(keep(Tensor::of(strengths)));
}

void Tables::add_waveforms() {
  const Index count = std::ssize(problem_->waveforms);
  for (const auto& waveform : problem_->waveforms) {
    grid_.waveform_steps = std::max(grid_.waveform_steps, std::ssize(waveform));
  }
  const Tensor table = zeroed_table(DType::float32, grid_.waveform_steps * count);
  for (Index w = 0; w < count; ++w) {
    for (Index step = 0; const float value : problem_->waveforms[w]) {
      put(table, count * step++ + w, value);
    }
  }
  grid_.waveform_count = static_cast<int>(count);
  grid_.waveforms = static_cast<const float*>(keep(table));
}

}  // namespace vicinal::fdtd
