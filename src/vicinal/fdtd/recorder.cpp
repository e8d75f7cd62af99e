#include "vicinal/fdtd/recorder.hpp"

#include <algorithm>
#include <complex>
#include <cstring>
#include <numbers>
#include <utility>

namespace vicinal::fdtd {
namespace {

/// Samples whose phasors go to the device together.
constexpr Index phasor_batch = 64;

/// Copies one rank's values into their places in the whole.
void place_part(const float* values, const Box& part, const Monitor& monitor, const Tensor& whole) {
  const Box& box = monitor.box;
  const Index components = std::ssize(monitor.components);
  const Index layers = whole.shape().front();
  const Index rows = part.size[0] * part.size[1];
  auto* out = whole.data<float>();
  parallel_for(layers * components * rows, rows_per_block(part.size[2]), [&](Index line) {
    const Index field = line / rows;
    const Cell cell = part.cell(line % rows * part.size[2]);
    const Index to = field * box.cells() + box.place(cell);
    if (monitor.frequencies.empty()) {
      std::memcpy(out + to, values + line * part.size[2], part.size[2] * sizeof(float));
      return;
    }
    const Index item = line % (components * rows) * part.size[2];
    for (Index z = 0; z < part.size[2]; ++z) {
      std::memcpy(out + 2 * (to + z), values + 2 * ((item + z) * layers + field / components),
                  2 * sizeof(float));
    }
  });
}

}  // namespace

MonitorRecorder::MonitorRecorder(Communicator& communicator, const Problem& problem,
                                 const Monitor& monitor, const SlabLayout& layout,
                                 double field_scale)
    : communicator_(&communicator), problem_(&problem), monitor_(&monitor), layout_(&layout) {
  sampling_ = {.box = part_of(communicator.rank()),
               .turn = layout.turn(),
               .scale = static_cast<float>(1 / field_scale),
               .frequencies = std::ssize(monitor.frequencies)};
  sampling_.box.first[layout.turn()] +=
      layout.begin() - layout.partition().start(communicator.rank());
  std::ranges::copy(monitor.components, sampling_.components.begin());
  sampling_.items = std::ssize(monitor.components) * sampling_.box.cells();
  const Index layers =
      sampling_.frequencies > 0 ? 2 * sampling_.frequencies : monitor.samples_in(problem.steps);
  values_ = communicator.context().zeros(DType::float32, {layers * sampling_.items});
  phasors_ =
      communicator.context().zeros(DType::float32, {phasor_batch * 4 * sampling_.frequencies});
}

Box MonitorRecorder::part_of(int rank) const {
  const int a = layout_->turn();
  Box part = monitor_->box;
  const Index end = std::min(part.first[a] + part.size[a], layout_->partition().start(rank + 1));
  part.first[a] = std::max(part.first[a], layout_->partition().start(rank));
  part.size[a] = std::max<Index>(end - part.first[a], 0);
  return part;
}

Index MonitorRecorder::next_due() const {
  if (taken_ == monitor_->samples_in(problem_->steps)) return problem_->steps + 1;
  return monitor_->first + taken_ * monitor_->every + 1;
}

const float* MonitorRecorder::phasors() {
  if (taken_ % phasor_batch == 0) {
    std::vector<float> table;
    const double interval = static_cast<double>(monitor_->every) * problem_->dt;
    for (Index i = 0; i < 2 * phasor_batch; ++i) {
      const Index half_steps = 2 * (next_due() + i / 2 * monitor_->every) + i % 2;
      const double time = static_cast<double>(half_steps) * problem_->dt / 2;
      for (const double frequency : monitor_->frequencies) {
        const auto phasor = std::polar(interval, 2 * std::numbers::pi * frequency * time);
        table.push_back(static_cast<float>(phasor.real()));
        table.push_back(static_cast<float>(phasor.imag()));
      }
    }
    communicator_->context().copy(phasors_, Tensor::of(table));
  }
  return phasors_.data<float>() + taken_ % phasor_batch * 4 * sampling_.frequencies;
}

void MonitorRecorder::sample(const Kernels& kernels, const FieldView& fields) {
  if (sampling_.items > 0) {
    const Index terms = sampling_.items * sampling_.frequencies;
    const Span span(communicator_->context(),
                    {.name = terms > 0 ? "fdtd dft" : "fdtd snapshot",
                     .cost = {.flops = 4 * terms, .bytes = 8 * sampling_.items + 16 * terms}});
    sampling_.fields = fields;
    sampling_.out = values_.data<float>() + (terms > 0 ? 0 : taken_ * sampling_.items);
    if (terms > 0) sampling_.phasors = phasors();
    kernels.sample(sampling_);
  }
  ++taken_;
}

Tensor MonitorRecorder::collect(Index steps, bool leaves_samples) {
  Context& context = communicator_->context();
  const Shape shape = monitor_->shape(steps);
  Tensor mine = std::exchange(values_, {});
  if (sampling_.frequencies == 0) mine = mine.slice(0, 0, taken_ * sampling_.items);
  const bool is_whole = communicator_->size() == 1 && sampling_.frequencies == 0;
  if (context.on_gpu() && !(is_whole && leaves_samples)) mine = context.download(mine);
  if (is_whole) return mine.reshape(shape);

  const std::vector<std::string> parts = communicator_->gather(
      {reinterpret_cast<const char*>(mine.data<float>()), mine.size() * sizeof(float)});
  if (communicator_->rank() > 0) return {};
  Tensor whole = Tensor::host(DType::float32, shape);
  for (int rank = 0; rank < communicator_->size(); ++rank) {
    if (parts[rank].empty()) continue;
    place_part(reinterpret_cast<const float*>(parts[rank].data()), part_of(rank), *monitor_, whole);
  }
  return whole;
}

}  // namespace vicinal::fdtd
