#include "tests/fdtd/problems.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <random>

namespace vicinal::test {
namespace {

/// From 0 to 1.
double speckle(unsigned seed, int component, const fdtd::Cell& cell) {
  std::uint64_t bits = seed * 7 + component;
  for (const Index index : cell) {
    bits = (bits + index + 1) * 0x9e3779b97f4a7c15;
    bits ^= bits >> 29;
  }
  return static_cast<double>(bits % 1024) / 1024;
}

double element(const Tensor& tensor, Index i) {
  return tensor.dtype() == DType::float64 ? tensor.data<double>()[i] : tensor.data<float>()[i];
}

}  // namespace

fdtd::Problem vacuum(const fdtd::Cell& size, const Boundaries& boundaries, Index layer,
                     Index steps) {
  fdtd::Problem problem{.steps = steps};
  for (int a = 0; a < 3; ++a) {
    problem.axes[a] = fdtd::make_axis(std::vector<double>(size[a], 1), boundaries[a], layer);
  }
  return problem;
}

fdtd::Problem tangle(const fdtd::Cell& size, const Boundaries& boundaries, Index steps,
                     unsigned seed) {
  std::mt19937 random(seed);
  fdtd::Problem problem{.steps = steps, .waveforms = {{}, {}}};
  fdtd::Box part;
  for (int a = 0; a < 3; ++a) {
    std::vector<double> widths(size[a]);
    for (double& width : widths) width = 1 + static_cast<double>(random() % 64) / 128;
    problem.axes[a] = fdtd::make_axis(widths, boundaries[a], std::min<Index>(5, size[a] / 3));
    part.first[a] = static_cast<Index>(random() % size[a]);
    part.size[a] = 1 + static_cast<Index>(random() % (size[a] - part.first[a]));
  }
  problem.medium = [seed](int component, const fdtd::Cell& cell) {
    const fdtd::Cell lossy{cell[0], cell[1], seed % 2 == 1 ? 0 : cell[2]};
    return fdtd::Medium{1 + 3 * speckle(seed, component, cell),
                        0.05 * speckle(seed + 1, component, lossy)};
  };
  for (Index step = 0; step < steps + steps / 2; ++step) {
    problem.waveforms[step / steps].push_back(static_cast<float>(random() % 200) / 100 - 1);
  }
  const fdtd::Box all{.size = size};
  for (int c = 0; c < 4; ++c) {
    const auto amplitude = [seed, c](const fdtd::Cell& cell) {
      const double draw = speckle(seed + 2, c, cell);
      return c == 3 || draw < 0.2 ? draw : 0;
    };
    problem.sources.push_back({c % 3, c == 3 ? part : all, amplitude, c % 2, c == 1});
  }
  const std::vector<int> six{0, 1, 2, 3, 4, 5};
  problem.monitors = {
      {.box = all, .components = six, .first = steps - 1},
      {.box = part, .components = {5, 0}, .first = 4, .every = 6, .count = 2},
      {.box = all, .components = {4, 2}, .first = 3, .every = 10, .frequencies = {0.02, 0.11}}};
  return problem;
}

std::vector<float> packet(double frequency, double periods) {
  const double width = periods / frequency;
  const auto middle = static_cast<Index>(10 * width);
  std::vector<float> values;
  for (Index step = -middle; step <= middle; ++step) {
    const double time = static_cast<double>(step) / 2;
    values.push_back(static_cast<float>(std::sin(2 * std::numbers::pi * frequency * time) *
                                        std::exp(-time * time / (2 * width * width))));
  }
  return values;
}

double deviation(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  constexpr double unlike = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size() || actual.empty()) return unlike;
  double worst = 0;
  for (std::size_t m = 0; m < actual.size(); ++m) {
    if (actual[m].shape() != expected[m].shape()) return unlike;
    double difference = 0;
    double largest = 0;
    for (Index i = 0, size = actual[m].size(); i < size; ++i) {
      const double gap = std::abs(element(actual[m], i) - element(expected[m], i));
      if (std::isnan(gap)) return unlike;
      difference = std::max(difference, gap);
      largest = std::max(largest, std::abs(element(expected[m], i)));
    }
    if (difference > 0) worst = std::max(worst, difference / largest);
  }
  return worst;
}

}  // namespace vicinal::test
