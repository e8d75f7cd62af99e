#include "vicinal/fdtd/reference.hpp"

#include <complex>
#include <numbers>

namespace vicinal::fdtd {
namespace {

class Reference {
 public:
  explicit Reference(const Problem& problem) : problem_(&problem), all_{.size = problem.size()} {
    for (auto& field : fields_) field.resize(all_.cells());
    for (auto& by_axis : psi_) by_axis.fill(fields_[0]);
    for (int c = 0; c < 3; ++c) {
      for (Index i = 0; i < all_.cells(); ++i) {
        responses_[c].push_back(response_at(problem, c, all_.cell(i)));
      }
    }
  }

  /// Beyond a wall all is zero.
  double at(int component, Cell cell) const {
    for (int a = 0; a < 3; ++a) {
      if (cell[a] >= 0 && cell[a] < all_.size[a]) continue;
      if (!problem_->axes[a].periodic) return 0;
      cell[a] = (cell[a] + all_.size[a]) % all_.size[a];
    }
    return fields_[component][all_.place(cell)];
  }

  void step(Index step) {
    for (int c = 0; c < 3; ++c) {
      for (Index i = 0; i < all_.cells(); ++i) {
        const Response& response = responses_[c][i];
        fields_[c][i] = (1 - response.loss) * fields_[c][i] + response.gain * curl(c, all_.cell(i));
      }
    }
    for (const Source& source : problem_->sources) {
      const std::vector<float>& waveform = problem_->waveforms[source.waveform];
      for (Index i = 0; step < std::ssize(waveform) && i < source.box.cells(); ++i) {
        const Cell cell = source.box.cell(i);
        fields_[source.component][all_.place(cell)] +=
            waveform[step] * strength_at(*problem_, source, cell);
      }
    }
    for (int c = 3; c < 6; ++c) {
      for (Index i = 0; i < all_.cells(); ++i) {
        fields_[c][i] -= problem_->dt * curl(c, all_.cell(i));
      }
    }
  }

 private:
  /// Of the other field, where this component lies.
  double curl(int component, const Cell& cell) {
    const int next = (component + 1) % 3;
    const int last = (component + 2) % 3;
    return derivative(component, next, last, cell) - derivative(component, last, next, cell);
  }

  double derivative(int target, int axis, int of, const Cell& cell) {
    const int side = target / 3;
    const int component = side == 0 ? of + 3 : of;
    Cell high = cell;
    high[axis] += side;
    Cell low = high;
    --low[axis];
    const double difference = at(component, high) - at(component, low);
    const Stretch stretch = stretch_of(problem_->axes[axis].grades[cell[axis]][side], problem_->dt);
    double& psi = psi_[target][axis][all_.place(cell)];
    psi = stretch.keep * psi + stretch.take * difference;
    return stretch.metric * (difference + psi);
  }

  const Problem* problem_;
  Box all_;
  std::array<std::vector<double>, 6> fields_;
  std::array<std::array<std::vector<double>, 3>, 6> psi_;
  std::array<std::vector<Response>, 3> responses_;
};

void record_reference(const Reference& fields, const Monitor& monitor, Index step, double dt,
                      std::vector<double>& values) {
  const Index items = std::ssize(monitor.components) * monitor.box.cells();
  for (Index i = 0; i < items; ++i) {
    const int component = monitor.components[i / monitor.box.cells()];
    const double value = fields.at(component, monitor.box.cell(i % monitor.box.cells()));
    if (monitor.frequencies.empty()) values.push_back(value);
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
