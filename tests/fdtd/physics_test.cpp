// Answers that are known from theory, and faults that users of other solvers have met.
#include <complex>
#include <numbers>

#include "tests/fdtd/emulator.hpp"
#include "tests/fdtd/problems.hpp"
#include "tests/support/devices.hpp"

namespace vicinal::test {
namespace {

constexpr auto pml = fdtd::Boundary::pml;
constexpr auto ring = fdtd::Boundary::periodic;
constexpr auto wall = fdtd::Boundary::conductor;
constexpr double pi = std::numbers::pi;

double peak_of(std::span<const float> values) {
  double peak = 0;
  for (const float value : values) peak = std::max<double>(peak, std::abs(value));
  return peak;
}

/// Where the spectrum of samples half a unit apart is highest, within 5% of a guess.
double resonance_near(std::span<const float> samples, double guess) {
  const auto height = [&](double frequency) {
    std::complex<double> sum;
    for (double i = 0; const float sample : samples) {
      const double window = std::sin(pi * i / static_cast<double>(samples.size()));
      sum += window * window * sample * std::polar(1.0, pi * frequency * i++);
    }
    return std::abs(sum);
  };
  double best = guess;
  for (int round = 0; round < 4; ++round) {
    const double middle = best;
    for (int i = -10; i <= 10; ++i) {
      const double frequency = middle + guess * 0.005 * i / std::pow(10, round);
      if (height(frequency) > height(best)) best = frequency;
    }
  }
  return best;
}

class GridPhysics : public OnDevice {
 protected:
  std::vector<Tensor> record(const fdtd::Problem& problem) {
    // The fastest kernels, since the instruction sets are compared elsewhere.
    Context fastest(context().device());
    Communicator alone(fastest);
    return solve(alone, problem).recordings;
  }

  fdtd::Solution solve_in_float16(const fdtd::Problem& problem) {
    Communicator alone(context());
    if (context().on_gpu()) return solve(alone, problem, {.storage = DType::float16});
    return solve_with(alone, problem, emulated_kernels(context(), DType::float16, Emulated::plain));
  }

  /// A plane wave along one axis, and the monitors at these places on it.
  static fdtd::Problem along(int axis, fdtd::Boundary ends, Index cells, Index layer, Index source,
                             const std::vector<Index>& probes) {
    fdtd::Cell size{1, 1, 1};
    Boundaries boundaries{ring, ring, ring};
    size[axis] = cells;
    boundaries[axis] = ends;
    fdtd::Problem problem = vacuum(size, boundaries, layer, 2000);
    fdtd::Box point;
    point.first[axis] = source;
    problem.sources = {{.component = (axis + 1) % 3, .box = point}};
    for (const Index probe : probes) {
      point.first[axis] = probe;
      problem.monitors.push_back({.box = point, .components = {(axis + 1) % 3}});
    }
    return problem;
  }

  /// From the first monitor to the second.
  std::complex<double> transfer(fdtd::Problem problem, double frequency) {
    for (fdtd::Monitor& monitor : problem.monitors) monitor.frequencies = {frequency};
    const std::vector<Tensor> spectra = record(problem);
    const auto at = [&](int m) {
      return std::complex<double>(spectra[m].data<float>()[0], spectra[m].data<float>()[1]);
    };
    return at(1) / at(0);
  }

  /// The echo's height over the pulse's.
  double echo_from(int axis, fdtd::Boundary ends, Index layer) {
    fdtd::Problem problem = along(axis, ends, 1600, layer, 1000, {1200});
    problem.steps = 2900;
    problem.waveforms = {packet(0.04, 0.6)};
    const Tensor probe = record(problem)[0];
    const auto samples = probe.span<const float>();
    return peak_of(samples.subspan(1200)) / peak_of(samples.first(1200));
  }
};

TEST_P(GridPhysics, ACavityRingsAtItsModes) {
  fdtd::Problem problem = vacuum({20, 16, 12}, {wall, wall, wall}, 0, 6000);
  problem.waveforms = {packet(0.05, 0.5)};
  problem.sources = {{.component = 2, .box = {{10, 8, 2}}}};
  problem.monitors = {{.box = {{9, 7, 1}}, .components = {2}, .first = 300}};
  const Tensor probe = record(problem)[0];
  EXPECT_NEAR(resonance_near(probe.span<const float>(), 0.04) / 0.03999059, 1, 1e-4);
  EXPECT_NEAR(resonance_near(probe.span<const float>(), 0.058) / 0.05772769, 1, 1e-4);
}

TEST_P(GridPhysics, WavesDisperseAsTheGridMakesThem) {
  for (int axis = 0; axis < 3; ++axis) {
    for (const auto& [cells, speed] : {std::pair(10, 0.987264), {20, 0.996892}}) {
      // Over five of its wavelengths in vacuum, the wave falls behind by a small angle.
      fdtd::Problem problem = along(axis, pml, 300, 30, 60, {100, 100 + 5 * cells});
      problem.waveforms = {packet(1.0 / cells, 2)};
      const double lag = std::arg(transfer(problem, 1.0 / cells));
      EXPECT_NEAR(1 / (1 + lag / (10 * pi)), speed, 1e-5);
    }
  }
}

TEST_P(GridPhysics, AConductorDampsAWaveByItsSkinDepth) {
  constexpr double frequency = 0.01;
  constexpr double epsilon = 2.25;
  constexpr double loss = 0.02;
  fdtd::Problem problem = along(2, pml, 1200, 20, 500, {520, 620});
  problem.steps = 4000;
  problem.medium = [](int, const fdtd::Cell&) { return fdtd::Medium{epsilon, loss}; };
  problem.waveforms = {packet(frequency, 1)};
  const double omega = 2 * pi * frequency;
  const auto wavenumber = omega * std::sqrt(epsilon * std::complex(1.0, loss / omega));
  const auto expected = std::exp(std::complex(0.0, 100.0) * wavenumber);
  EXPECT_LT(std::abs(transfer(problem, frequency) / expected - 1.0), 0.01);
}

TEST_P(GridPhysics, APmlReflectsUnderMinusSixtyDecibels) {
  for (int axis = 0; axis < 3; ++axis) {
    EXPECT_LT(echo_from(axis, pml, 12), 1e-4);
    EXPECT_LT(echo_from(axis, fdtd::Boundary::absorber, 100), 1e-2);
    EXPECT_GT(echo_from(axis, wall, 0), 0.8);
  }
}

/// It is switched on abruptly, which leaves a static charge too.
fdtd::Problem steady_dipole(Index cells, Index steps) {
  fdtd::Problem problem = vacuum({cells, cells, cells}, {pml, pml, pml}, cells / 3, steps);
  problem.waveforms.emplace_back();
  for (Index step = 0; step < steps; ++step) {
    problem.waveforms[0].push_back(
        static_cast<float>(std::sin(pi * static_cast<double>(step) / 10)));
  }
  problem.sources = {{.component = 2, .box = {{cells / 2, cells / 2, cells / 2}}}};
  return problem;
}

TEST_P(GridPhysics, ASteadyDipoleBuildsNothingUpInThePml) {
  fdtd::Problem problem = steady_dipole(24, 10'000);
  for (const fdtd::Box& box : {fdtd::Box{{}, {7, 24, 24}}, fdtd::Box{{}, {24, 24, 7}}}) {
    problem.monitors.push_back({.box = box, .first = 4999, .every = 5000});
  }
  for (const Tensor& layer : record(problem)) {
    const auto values = layer.span<const float>();
    const double earlier = peak_of(values.first(values.size() / 2));
    EXPECT_GT(earlier, 1e-4);
    EXPECT_NEAR(peak_of(values.last(values.size() / 2)) / earlier, 1, 0.02);
  }
}

TEST_P(GridPhysics, FieldsAreExactlyZeroWhereNoSignalCanHaveArrived) {
  constexpr Index steps = 14;
  const fdtd::Box all{.size = {150, 130, 40}};
  const fdtd::Cell source{70, 61, 20};
  fdtd::Problem problem = vacuum(all.size, {pml, pml, pml}, 8, steps);
  problem.waveforms = {std::vector<float>(steps, 1)};
  problem.sources = {{.component = 0, .box = {source}}};
  problem.monitors = {{.box = all, .components = {0}, .first = steps - 1}};
  const Tensor field = record(problem)[0];
  Index reach = 0;
  for (Index i = 0; const float value : field.span<const float>()) {
    const fdtd::Cell cell = all.cell(i++);
    for (int a = 0; value != 0 && a < 3; ++a) {
      reach = std::max(reach, std::abs(cell[a] - source[a]));
    }
  }
  EXPECT_EQ(reach, steps - 1);
}

TEST_P(GridPhysics, ALongThinDomainWithSixPmlsEmpties) {
  fdtd::Problem problem = vacuum({200, 14, 14}, {pml, pml, pml}, 6, 4000);
  problem.waveforms = {packet(0.08, 0.7)};
  problem.sources = {{.component = 1, .box = {{30, 7, 7}}}};
  problem.monitors = {{.box = {.size = problem.size()}, .first = 84, .every = 3915}};
  const Tensor fields = record(problem)[0];
  const auto values = fields.span<const float>();
  EXPECT_LT(peak_of(values.last(values.size() / 2)),
            1e-4 * peak_of(values.first(values.size() / 2)));
}

// Without a GPU this runs the GPU's float16 arithmetic on the host.
TEST_P(GridPhysics, Float16StaysNearFloat32ForTenThousandSteps) {
  fdtd::Problem problem = vacuum({24, 1, 12}, {pml, ring, pml}, 4, 10'000);
  problem.waveforms = steady_dipole(3, problem.steps).waveforms;
  problem.sources = {{.component = 1, .box = {{6, 0, 6}}}};
  problem.medium = [](int, const fdtd::Cell& cell) {
    return fdtd::Medium{cell[2] >= 5 && cell[2] < 8 ? 4.1 : 1.0};
  };
  problem.monitors = {{.box = {.size = problem.size()}, .first = problem.steps - 1}};
  const double error = deviation(solve_in_float16(problem).recordings, record(problem));
  RecordProperty("error", std::to_string(error));
  EXPECT_GT(error, 1e-5);
  EXPECT_LT(error, 0.02);
}

TEST_P(GridPhysics, ARunInFloat16EndsWhenItsLightHasGoneThoughNoiseStays) {
  fdtd::Problem problem = vacuum({24, 2, 48}, {pml, ring, pml}, 8, 4096);
  problem.decay = 5e-3;  // single cells stay above it
  std::vector<float>& pulse = problem.waveforms.emplace_back();
  for (int step = -1000; step < 1000; ++step) {
    pulse.push_back(static_cast<float>(std::sin(0.046 * step) * std::exp(-step * step / 6e4)));
  }
  problem.sources = {{.component = 1, .box = {{12, 0, 10}, {1, 2, 28}}}};
  for (fdtd::Axis& axis : problem.axes) suit_pml_to_float16(axis, problem.dt);
  const fdtd::Solution solution = solve_in_float16(problem);
  EXPECT_TRUE(solution.has_decayed) << solution.status.level;
  EXPECT_LE(solution.status.steps, 2304);

  // Without a PML the light stays, and the run goes on.
  problem.axes = vacuum({24, 2, 48}, {ring, ring, ring}, 0, 1).axes;
  problem.waveforms = {{1, 0, -1}};
  problem.steps = 512;
  EXPECT_GT(solve_in_float16(problem).status.level, 0.1);
}

VICINAL_ON_CPU_AND_GPU(GridPhysics);

}  // namespace
}  // namespace vicinal::test
