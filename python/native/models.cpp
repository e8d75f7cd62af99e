#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "python/native/runtime.hpp"
#include "vicinal/import/compiled_model.hpp"
#include "vicinal/import/openvino/rules.hpp"
#include "vicinal/import/read.hpp"
#include "vicinal/io/choices.hpp"

namespace vicinal::python {
namespace {

std::vector<std::pair<std::string, std::string>> forms_of(
    const std::vector<imported::Port>& ports) {
  std::vector<std::pair<std::string, std::string>> forms;
  forms.reserve(ports.size());
  for (const imported::Port& port : ports) forms.emplace_back(port.name, port.form());
  return forms;
}

std::unique_ptr<CompiledModel> compile_model(const Path& path, const std::string& device, int gpu,
                                             const std::string& precision, const std::string& mode,
                                             int streams, bool tunes) {
  const Device chosen = choose_device(device).is_gpu() ? Device::cuda(gpu) : Device::cpu();
  const ModelOptions options{.precision = parse_precision(precision),
                             .mode = parse_choice<Mode>("mode", mode, mode_names),
                             .streams = streams,
                             .tunes = tunes,
                             .widens_bfloat16 = true,  // which NumPy lacks
                             .trace = shared_trace()};
  return on_another_thread([&] { return std::make_unique<CompiledModel>(path, chosen, options); });
}

std::optional<int> gpu_of(CompiledModel& model) {
  const Device device = model.context().device();
  return device.is_gpu() ? std::optional(device.index) : std::nullopt;
}

std::vector<Tensor> run_model(CompiledModel& model, const NamedArrays& inputs, bool on_device) {
  return model.run(inputs, on_device ? model.on_device() : OutputMaker());
}

/// `make(shape, type)` gives each output's memory.
void run_into(CompiledModel& model, const NamedArrays& inputs, const nb::callable& make) {
  const nb::gil_scoped_release released;
  model.run(inputs, [&](const Layout& layout) {
    const nb::gil_scoped_acquire held;
    return nb::cast<Tensor>(make(layout.shape, std::string(name_of(layout.dtype))));
  });
}

}  // namespace

void bind_models(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<CompiledModel>(module, "CompiledModel")
      .def_prop_ro("inputs", [](const CompiledModel& model) { return forms_of(model.inputs()); })
      .def_prop_ro("outputs", [](const CompiledModel& model) { return forms_of(model.outputs()); })
      .def_prop_ro("gpu", gpu_of)
      .def_prop_ro("streams", &CompiledModel::streams)
      .def("plans_made", &CompiledModel::plans_made, released)
      .def("weight_bytes", &CompiledModel::weight_bytes, released)
      .def("reset_state", &CompiledModel::reset_state, released)
      .def("run", run_model, released)
      .def("run_into", run_into);
  module.def("compile_model", compile_model, released);
  module.def(
      "lacks_by_layer", [](const Path& path) { return imported::read_model(path).lacks_by_layer; },
      released);
  module.def("describe_ops", describe_ops);
  module.def("describe_ir_ops", imported::openvino::describe_ir_ops);
}

}  // namespace vicinal::python
