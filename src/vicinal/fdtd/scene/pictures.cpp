#include "vicinal/fdtd/scene/pictures.hpp"

#include <algorithm>
#include <cmath>

#include "vicinal/core/parallel.hpp"

namespace vicinal::fdtd {
namespace {

constexpr double longer_side = 800;
constexpr double least_side = 40;

/// The middle of a box along `normal`, to scale, with the first other axis running to the right.
class Canvas {
 public:
  Canvas(const Mesh& mesh, const Box& box, int normal) {
    const std::array axes{normal == 0 ? 1 : 0, normal == 2 ? 1 : 2};
    const auto end = [&](int a, double side) {
      return mesh[a].position(box.first[a] + (side > 0 ? box.size[a] : 0), false);
    };
    const auto length = [&](int a) { return end(a, 1) - end(a, 0); };
    const double scale = longer_side / std::max({length(axes[0]), length(axes[1]), 1e-30});
    std::array<std::vector<Index>, 2> lines;
    for (int k = 0; k < 2; ++k) {
      const int a = axes[k];
      const auto pixels = static_cast<int>(std::max(least_side, std::round(scale * length(a))));
      Index cell = box.first[a];
      for (int i = 0; i < pixels; ++i) {
        const double position = end(a, 0) + length(a) * (i + 0.5) / pixels;
        while (cell + 1 < box.first[a] + box.size[a] &&
               mesh[a].position(cell + 1, false) < position)
          ++cell;
        lines[k].push_back(cell);
      }
    }
    width_ = std::ssize(lines[0]);
    Cell cell;
    cell[normal] = box.first[normal] + box.size[normal] / 2;
    for (auto y = lines[1].rbegin(); y != lines[1].rend(); ++y) {
      cell[axes[1]] = *y;
      for (const Index x : lines[0]) {
        cell[axes[0]] = x;
        cells_.push_back(cell);
      }
    }
  }

  /// For each pixel.
  template <class Value>
  std::vector<double> read(const Value& value) const {
    std::vector<double> values(cells_.size());
    parallel_blocks(std::ssize(cells_), 16 * width_, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const bool as_left = i > begin && cells_[i] == cells_[i - 1];
        const bool as_above = i - width_ >= begin && cells_[i] == cells_[i - width_];
        values[i] = as_left ? values[i - 1] : as_above ? values[i - width_] : value(cells_[i]);
      }
    });
    return values;
  }

  /// Denser is darker. A field, if any, is red where it is positive and blue where negative.
  Image paint(const Structure& structure, const std::vector<double>& field) const {
    const auto indices =
        read([&](const Cell& cell) { return std::sqrt(structure.at(2, cell).epsilon); });
    const auto [least, most] = std::ranges::minmax(indices);
    double peak = std::numeric_limits<double>::min();
    for (const double value : field) peak = std::max(peak, std::abs(value));
    Image image{width_};
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const double density = (indices[i] - least) / std::max(most - least, 1e-6);
      const double shade = 1 - (field.empty() ? 0.75 : 0.2) * density;
      const double value = field.empty() || !std::isfinite(field[i]) ? 0 : field[i] / peak;
      const Rgb full = value > 0 ? Rgb{190, 20, 30} : Rgb{20, 70, 180};
      Rgb& pixel = image.pixels.emplace_back();
      for (int c = 0; c < 3; ++c) {
        // The root lets a weak wave show beside its source.
        pixel[c] = static_cast<std::uint8_t>(shade *
                                             std::lerp(255.0, full[c], std::sqrt(std::abs(value))));
      }
    }
    return image;
  }

 private:
  Index width_;
  std::vector<Cell> cells_;
};

int thinnest_axis(const Box& box) {
  return 2 -
         static_cast<int>(std::min_element(box.size.rbegin(), box.size.rend()) - box.size.rbegin());
}

Image draw_field(const Mesh& mesh, const Structure& structure, const Reading& reading) {
  const Box box = box_of(mesh, reading.detector.region);
  const Canvas canvas(mesh, box, thinnest_axis(box));
  const Shape& shape = reading.values.shape();
  const bool is_spectrum = reading.detector.kind == Detector::Kind::dft;
  const Index layer = is_spectrum ? shape[0] / 2 : shape[0] - 1;
  std::vector<double> strongest;
  double most = -1;
  for (Index component = 0; component < shape[1]; ++component) {
    std::vector<double> field = canvas.read([&](const Cell& cell) {
      const Index place = (layer * shape[1] + component) * box.cells() + box.place(cell);
      return reading.values.data<float>()[is_spectrum ? 2 * place : place];
    });
    double power = 0;
    for (const double value : field) power += value * value;
    if (power > most) strongest = std::move(field);
    most = std::max(most, power);
  }
  return canvas.paint(structure, strongest);
}

}  // namespace

std::vector<Picture> draw_pictures(const Mesh& mesh, const Structure& structure,
                                   const std::vector<Reading>& readings) {
  std::vector<Picture> pictures;
  const Box domain = box_of(mesh, Region());
  const bool is_solid = std::ranges::none_of(mesh, &Ruler::is_flat);
  for (int normal = 2; normal >= 0; --normal) {
    if (!is_solid && normal != thinnest_axis(domain)) continue;
    pictures.push_back({"structure-" + std::string("xyz").erase(normal, 1),
                        Canvas(mesh, domain, normal).paint(structure, {})});
  }
  for (const Reading& reading : readings) {
    const Detector::Kind kind = reading.detector.kind;
    if (kind != Detector::Kind::snapshot && kind != Detector::Kind::dft) continue;
    if (box_of(mesh, reading.detector.region).cells() == 1) continue;
    pictures.push_back({reading.detector.name, draw_field(mesh, structure, reading)});
  }
  return pictures;
}

}  // namespace vicinal::fdtd
