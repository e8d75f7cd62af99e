#include "vicinal/fdtd/reference.hpp"

#include <complex>
#include <numbers>

namespace vicinal::fdtd {
namespace {

using Field = std::vector<std::complex<double>>;

class Reference {
 public:
  explicit Reference(const Problem& problem) : problem_(&problem), all_{.size = problem.size()} {
    for (auto& field : fields_) field.resize(all_.cells());
    for (auto& by_axis : psi_) by_axis.fill(fields_[0]);
    currents_.resize(3 * problem.poles.size(), fields_[0]);
    polarizations_ = currents_;
    for (int c = 0; c < 3; ++c) {
      for (Index i = 0; i < all_.cells(); ++i) {
        responses_[c].push_back(response_at(problem, c, all_.cell(i)));
      }
    }
  }

  /// Beyond a wall all is zero.
  std::complex<double> at(int component, Cell cell) const {
    double phase = 0;
    for (int a = 0; a < 3; ++a) {
      if (cell[a] >= 0 && cell[a] < all_.size[a]) continue;
      if (!problem_->axes[a].periodic) return 0;
      phase += (cell[a] < 0 ? -1 : 1) * problem_->axes[a].phase;
      cell[a] = (cell[a] + all_.size[a]) % all_.size[a];
    }
    return fields_[component][all_.place(cell)] * std::polar(1.0, phase);
  }

  void step(Index step) {
    const std::array<Field, 6> before = fields_;
    for (int c = 0; c < 3; ++c) {
      for (Index i = 0; i < all_.cells(); ++i) {
        const Response& response = responses_[c][i];
        std::complex<double> drive = curl(c, all_.cell(i));
        for (std::size_t p = 0; p < problem_->poles.size(); ++p) drive -= free_current(p, c, i);
        fields_[c][i] = (1 - response.loss) * fields_[c][i] + response.gain * drive;
      }
    }
    for (const Source& source : problem_->sources) {
      const std::vector<float>& waveform = problem_->waveforms[source.waveform];
      for (Index i = 0; step < std::ssize(waveform) && i < source.box.cells(); ++i) {
        const Cell cell = source.box.cell(i);
        fields_[source.component][all_.place(cell)] +=
            waveform[step] * strength_at(*problem_, source, cell) *
            std::complex<double>(1 - source.part, source.part);
      }
    }
    for (std::size_t k = 0; k < currents_.size(); ++k) {
      const auto c = static_cast<int>(k % 3);
      for (Index i = 0; i < all_.cells(); ++i) {
        const double drive = responses_[c][i].drives[k / 3];
        const auto mean = free_current(k / 3, c, i) + drive * (before[c][i] + fields_[c][i]) / 2.0;
        currents_[k][i] = 2.0 * mean - currents_[k][i];
        for (int a = 0; a < 3; ++a) {
          const Grade& grade = problem_->axes[a].grades[all_.cell(i)[a]][a == c ? 1 : 0];
          currents_[k][i] *= std::exp(-grade.fading * problem_->dt);
        }
        polarizations_[k][i] += problem_->dt * mean;
      }
    }
    for (int c = 3; c < 6; ++c) {
      for (Index i = 0; i < all_.cells(); ++i) {
        fields_[c][i] -= problem_->dt * curl(c, all_.cell(i));
      }
    }
  }

 private:
  /// What a pole's mean current over a step would be without E.
  std::complex<double> free_current(std::size_t p, int c, Index i) const {
    const auto [frequency, damping] = problem_->poles[p];
    const double pull = frequency * frequency * problem_->dt;
    return (2.0 * currents_[3 * p + c][i] - pull * polarizations_[3 * p + c][i]) /
           (2 + (damping + pull / 2) * problem_->dt);
  }

  /// Of the other field, where this component lies.
  std::complex<double> curl(int component, const Cell& cell) {
    const int next = (component + 1) % 3;
    const int last = (component + 2) % 3;
    return derivative(component, next, last, cell) - derivative(component, last, next, cell);
  }

  std::complex<double> derivative(int target, int axis, int of, const Cell& cell) {
    const int side = target / 3;
    const int component = side == 0 ? of + 3 : of;
    Cell high = cell;
    high[axis] += side;
    Cell low = high;
    --low[axis];
    const std::complex<double> difference = at(component, high) - at(component, low);
    const Stretch stretch = stretch_of(problem_->axes[axis].grades[cell[axis]][side], problem_->dt);
    std::complex<double>& psi = psi_[target][axis][all_.place(cell)];
    psi = stretch.keep * psi + stretch.take * difference;
    return stretch.metric * (difference + psi);
  }

  const Problem* problem_;
  Box all_;
  std::array<Field, 6> fields_;
  std::array<std::array<Field, 3>, 6> psi_;
  std::vector<Field> currents_;  ///< [pole][component]
  std::vector<Field> polarizations_;
  std::array<std::vector<Response>, 3> responses_;
};

void record_reference(const Reference& fields, const Monitor& monitor, Index step, double dt,
                      std::vector<double>& values) {
  const Index items = std::ssize(monitor.components) * monitor.box.cells();
  for (Index i = 0; i < items; ++i) {
    const int component = monitor.components[i / monitor.box.cells()];
    const auto value = fields.at(component, monitor.box.cell(i % monitor.box.cells()));
    if (monitor.frequencies.empty()) values.push_back(value.real());
    const double time = (static_cast<double>(step) + (component < 3 ? 1 : 1.5)) * dt;
    for (Index f = 0; f < std::ssize(monitor.frequencies); ++f) {
      const auto term = value * static_cast<double>(monitor.every) * dt *
                        std::polar(1.0, 2 * std::numbers::pi * monitor.frequencies[f] * time);
      values[2 * (f * items + i)] += term.real();
      values[2 * (f * items + i) + 1] += term.imag();
    }
  }
}

}  // namespace

std::vector<Tensor> solve_reference(const Problem& problem) {
  validate(problem);
  Reference fields(problem);
  std::vector<std::vector<double>> values;
  values.reserve(problem.monitors.size());
  for (const Monitor& monitor : problem.monitors) {
    values.emplace_back(2 * monitor.frequencies.size() * monitor.components.size() *
                        monitor.box.cells());
  }
  for (Index step = 0; step < problem.steps; ++step) {
    fields.step(step);
    for (std::size_t m = 0; m < values.size(); ++m) {
      const Monitor& monitor = problem.monitors[m];
      if (monitor.samples_in(step + 1) == monitor.samples_in(step)) continue;
      record_reference(fields, monitor, step, problem.dt, values[m]);
    }
  }
  std::vector<Tensor> recordings;
  recordings.reserve(values.size());
  for (std::size_t m = 0; m < values.size(); ++m) {
    recordings.push_back(Tensor::of(values[m]).reshape(problem.monitors[m].shape(problem.steps)));
  }
  return recordings;
}

}  // namespace vicinal::fdtd
