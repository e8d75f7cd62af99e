#include "vicinal/fdtd/scene/pictures.hpp"

#include <algorithm>
#include <cmath>

#include "vicinal/core/parallel.hpp"

namespace vicinal::fdtd {
namespace {

constexpr double longer_side = 800;
constexpr double least_side = 40;

struct PictureSide {
  std::vector<Index> cells;   ///< that show in it
  std::vector<Index> pixels;  ///< for each, its place among those cells
};

double length_along(const Mesh& mesh, const Box& box, int a) {
  return mesh[a].position(box.first[a] + box.size[a], false) -
         mesh[a].position(box.first[a], false);
}

PictureSide side_along(const Mesh& mesh, const Box& box, int a, double pixels_per_length) {
  const double length = length_along(mesh, box, a);
  const auto pixels =
      static_cast<int>(std::max(least_side, std::round(pixels_per_length * length)));
  const double start = mesh[a].position(box.first[a], false);
  const Index last = box.first[a] + box.size[a] - 1;
  PictureSide side;
  Index cell = box.first[a];
  for (int i = 0; i < pixels; ++i) {
    const double position = start + length * (i + 0.5) / pixels;
    while (cell < last && mesh[a].position(cell + 1, false) < position) ++cell;
    if (side.cells.empty() || side.cells.back() != cell) side.cells.push_back(cell);
    side.pixels.push_back(std::ssize(side.cells) - 1);
  }
  return side;
}

/// `value` runs from -1, which is blue, to 1, which is red.
Rgb colour_of(double value, double shade) {
  const Rgb full = value > 0 ? Rgb{190, 20, 30} : Rgb{20, 70, 180};
  // The root lets a weak wave show beside its source.
  const double strength = std::sqrt(std::abs(value));
  Rgb colour;
  for (int c = 0; c < 3; ++c) {
    colour[c] = static_cast<std::uint8_t>(shade * std::lerp(255.0, full[c], strength));
  }
  return colour;
}

/// The middle of a box along `normal`, to scale, with the first other axis running to the right.
class Canvas {
 public:
  Canvas(const Mesh& mesh, const Box& box, int normal)
      : axes_{normal == 0 ? 1 : 0, normal == 2 ? 1 : 2} {
    const double longest =
        std::max({length_along(mesh, box, axes_[0]), length_along(mesh, box, axes_[1]), 1e-30});
    across_ = side_along(mesh, box, axes_[0], longer_side / longest);
    up_ = side_along(mesh, box, axes_[1], longer_side / longest);
    middle_.fill(box.first[normal] + box.size[normal] / 2);
  }

  /// For each cell that shows.
  template <class Value>
  std::vector<double> read(const Value& value) const {
    const Index width = std::ssize(across_.cells);
    std::vector<double> values(width * up_.cells.size());
    parallel_for(std::ssize(values), 1 << 12, [&](Index i) {
      Cell cell = middle_;
      cell[axes_[0]] = across_.cells[i % width];
      cell[axes_[1]] = up_.cells[i / width];
      values[i] = value(cell);
    });
    return values;
  }

  /// Denser is darker. `field` may be empty.
  Image paint(const Structure& structure, const std::vector<double>& field) const {
    const auto indices =
        read([&](const Cell& cell) { return std::sqrt(std::abs(structure.epsilon_at(2, cell))); });
    const auto [least, most] = std::ranges::minmax(indices);
    double peak = std::numeric_limits<double>::min();
    for (const double value : field) peak = std::max(peak, std::abs(value));
    std::vector<Rgb> colours;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const double density = (indices[i] - least) / std::max(most - least, 1e-6);
      const double value = field.empty() || !std::isfinite(field[i]) ? 0 : field[i] / peak;
      colours.push_back(colour_of(value, 1 - (field.empty() ? 0.75 : 0.2) * density));
    }
    Image image{std::ssize(across_.pixels)};
    for (auto y = up_.pixels.rbegin(); y != up_.pixels.rend(); ++y) {
      for (const Index x : across_.pixels) {
        image.pixels.push_back(colours[*y * across_.cells.size() + x]);
      }
    }
    return image;
  }

 private:
  std::array<int, 2> axes_;
  PictureSide across_;
  PictureSide up_;
  Cell middle_ = {};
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
