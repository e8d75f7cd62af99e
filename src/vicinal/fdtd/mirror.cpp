#include "vicinal/fdtd/mirror.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <tuple>
#include <unordered_map>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal::fdtd {
namespace {

constexpr double infinite = std::numeric_limits<double>::infinity();

bool is_near(double a, double b, double tolerance) {
  return a == b || std::abs(a - b) <= tolerance * std::min(std::abs(a), std::abs(b));
}

double amplitude_or_zero(const Source& source, const Cell& cell) {
  return source.box.holds(cell) ? source.amplitude(cell) : 0;
}

}  // namespace

Folding::Folding(const Problem& whole, int axis) : whole_(&whole), axis_(axis), half_(whole) {
  fold_axis();
  require_symmetric_sources();
  half_.medium = [this](int component, const Cell& cell) { return medium_at(component, cell); };
  for (std::size_t i = 0; i < whole.sources.size(); ++i) {
    half_.sources[i].box = folded(whole.sources[i].box);
    half_.sources[i].amplitude = [this, &source = whole.sources[i]](const Cell& cell) {
      const Cell own = in_whole(cell);
      const double image = amplitude_or_zero(source, image_of(source.component, own));
      return (amplitude_or_zero(source, own) + parity(source.component) * image) / 2;
    };
  }
  for (Monitor& monitor : half_.monitors) monitor.box = folded(monitor.box);
  if (whole.changing.cells() > 0) half_.changing = folded(whole.changing);
}

double Folding::parity(int component) const {
  return is_midway(component) == (whole_->axes[axis_].mirror == Mirror::pec) ? 1 : -1;
}

Cell Folding::image_of(int component, Cell cell) const {
  cell[axis_] = (cells() - cell[axis_] - (is_midway(component) ? 1 : 0)) % cells();
  return cell;
}

Cell Folding::in_whole(Cell cell) const {
  cell[axis_] = (cell[axis_] - 1 + cells() / 2) % cells();
  return cell;
}

Box Folding::folded(Box box) const {
  const Index low = box.first[axis_] - cells() / 2;
  const Index high = low + box.size[axis_] - 1;
  box.first[axis_] = 1 + std::max({low, -high - 1, Index{0}});
  box.size[axis_] = 2 + std::max(high, -low) - box.first[axis_];
  return box;
}

void Folding::fold_axis() {
  const auto& all = whole_->axes[axis_].grades;
  const auto is_alike = [](const auto& a, const auto& b) {
    return is_near(a[1].spacing, b[1].spacing, 1e-6);
  };
  if (cells() % 2 == 1 || !std::equal(all.begin(), all.end(), all.rbegin(), is_alike)) {
    refuse("cells");
  }
  auto& grades = (half_.axes[axis_] = {}).grades;
  grades.push_back({Grade(), Grade{.spacing = infinite}});
  grades.insert(grades.end(), all.begin() + cells() / 2, all.end());
  grades.push_back({Grade{.spacing = all[0][0].spacing / 2}, Grade{.spacing = infinite}});
  grades[1][0].spacing /= 2;
  half_.origin[axis_] += 1 - cells() / 2;
}

Medium Folding::medium_at(int component, const Cell& cell) const {
  const Axis& axis = whole_->axes[axis_];
  const bool is_last = cell[axis_] == cells() / 2 + 1;
  const bool is_on_mirror = !is_midway(component) && (cell[axis_] == 1 || is_last);
  if (cell[axis_] == 0 || (is_last && (is_midway(component) || !axis.periodic)) ||
      (is_on_mirror && axis.mirror == Mirror::pec)) {
    return {infinite};
  }
  const Medium own = whole_->medium(component, in_whole(cell));
  const Medium image = whole_->medium(component, image_of(component, in_whole(cell)));
  // A curved surface is averaged a little differently on each side.
  const auto is_alike = [&](double a, double b) {
    return is_near(a, b, 0.1) || std::abs(a - b) < 1e-3;
  };
  if (!is_alike(own.epsilon, image.epsilon) || !is_alike(own.loss, image.loss) ||
      !std::ranges::equal(own.strengths, image.strengths, is_alike)) {
    refuse("shapes");
  }
  return own;
}

Folding::Asymmetry Folding::asymmetry_of(const std::vector<const Source*>& alike) const {
  const int component = alike.front()->component;
  const bool has_wall = !is_midway(component) && !whole_->axes[axis_].periodic;
  const Box all{.size = whole_->size()};
  std::unordered_map<Index, double> sums;
  for (const Source* source : alike) {
    for (Index i = 0; i < source->box.cells(); ++i) {
      const Cell cell = source->box.cell(i);
      if (cell[axis_] > 0 || !has_wall) sums[all.place(cell)] += source->amplitude(cell);
    }
  }
  Asymmetry found;
  for (const auto& [place, sum] : sums) {
    const auto image = sums.find(all.place(image_of(component, all.cell(place))));
    found.largest = std::max(found.largest, std::abs(sum));
    found.worst = std::max(
        found.worst, std::abs(sum - (image == sums.end() ? 0 : parity(component) * image->second)));
  }
  return found;
}

void Folding::require_symmetric_sources() const {
  std::map<std::tuple<Index, int, int>, std::vector<const Source*>> kinds;
  for (const Source& source : whole_->sources) {
    if (source.is_projected) continue;
    kinds[{source.waveform, source.part, source.component}].push_back(&source);
  }
  if (kinds.empty()) return;
  const std::vector<decltype(kinds)::value_type> listed(kinds.begin(), kinds.end());
  std::vector<Asymmetry> all(listed.size());
  parallel_attempts(std::ssize(all), 1,
                    [&](Index i, Index) { all[i] = asymmetry_of(listed[i].second); });
  if (std::ranges::max(all, {}, &Asymmetry::worst).worst >
      0.01 * std::ranges::max(all, {}, &Asymmetry::largest).largest) {
    refuse("sources");
  }
}

void Folding::refuse(std::string_view what) const {
  const bool is_pec = whole_->axes[axis_].mirror == Mirror::pec;
  throw InputError(fmt::format(
      "the {} lack the symmetry of the {} mirror at {} = 0, on which E is {} it; change the one "
      "or the other",
      what, is_pec ? "pec" : "pmc", "xyz"[axis_], is_pec ? "normal to" : "parallel to"));
}

void Folding::unfold(std::vector<Tensor>& recordings) const {
  for (std::size_t m = 0; m < recordings.size(); ++m) {
    const Monitor& monitor = whole_->monitors[m];
    const Box& box = monitor.box;
    const Box& part = half_.monitors[m].box;
    const Index numbers = monitor.frequencies.empty() ? 1 : 2;
    Shape shape = recordings[m].shape();
    shape[2 + axis_] = box.size[axis_];
    const Tensor whole = Tensor::host(DType::float32, shape);
    parallel_for(whole.size() / numbers, 1 << 14,
                 [&, from = recordings[m].data<float>(), to = whole.data<float>()](Index i) {
                   const Index field = i / box.cells();
                   const int component = monitor.components[field % shape[1]];
                   Cell cell = box.cell(i % box.cells());
                   const Index past = cell[axis_] - cells() / 2;
                   cell[axis_] = past >= 0 ? past + 1 : -past + (is_midway(component) ? 0 : 1);
                   const auto sign = static_cast<float>(past >= 0 ? 1 : parity(component));
                   const Index place = field * part.cells() + part.place(cell);
                   for (Index k = 0; k < numbers; ++k) {
                     to[i * numbers + k] = sign * from[place * numbers + k];
                   }
                 });
    recordings[m] = whole;
  }
}

}  // namespace vicinal::fdtd
