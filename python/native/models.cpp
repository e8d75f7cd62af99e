#include <future>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "python/native/runtime.hpp"
#include "vicinal/import/compiled_model.hpp"
#include "vicinal/import/openvino/rules.hpp"
#include "vicinal/import/views.hpp"

namespace vicinal::python {
namespace {

std::vector<std::pair<std::string, std::string>> forms_of(
    const std::vector<imported::Port>& ports) {
  std::vector<std::pair<std::string, std::string>> forms;
  forms.reserve(ports.size());
  for (const imported::Port& port : ports) forms.emplace_back(port.name, port.form());
  return forms;
}

std::unique_ptr<CompiledModel> compile_model(const Path& path, const std::string& device, int gpu) {
  const Device chosen = choose_device(device).is_gpu() ? Device::cuda(gpu) : Device::cpu();
  // On another thread, so that this one's current GPU stays.
  auto model = std::async(std::launch::async, [&] {
                 return std::make_unique<CompiledModel>(path, chosen);
               }).get();
  model->context().set_trace(shared_trace());
  return model;
}

/// NumPy has no bfloat16, so float32 stands for it both ways.
std::vector<Tensor> run_model(CompiledModel& model, NamedArrays inputs) {
  const auto recast = [](Tensor& tensor, DType from, DType to) {
    if (tensor.dtype() == from) tensor = cast(imported::Array(tensor), to).values();
  };
  for (const imported::Port& port : model.inputs()) {
    if (port.dtype == DType::bfloat16 && inputs.contains(port.name)) {
      recast(inputs[port.name], DType::float32, DType::bfloat16);
    }
  }
  std::vector<Tensor> outputs = model.run(inputs);
  for (Tensor& output : outputs) recast(output, DType::bfloat16, DType::float32);
  return outputs;
}

}  // namespace

void bind_models(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<CompiledModel>(module, "CompiledModel")
      .def_prop_ro("inputs", [](const CompiledModel& model) { return forms_of(model.inputs()); })
      .def_prop_ro("outputs", [](const CompiledModel& model) { return forms_of(model.outputs()); })
      .def_prop_ro("plans_made", &CompiledModel::plans_made)
      .def("reset_state", &CompiledModel::reset_state, released)
      .def("run", run_model, released);
  module.def("compile_model", compile_model, released);
  module.def("describe_ops", describe_ops);
  module.def("describe_ir_ops", imported::openvino::describe_ir_ops);
}

}  // namespace vicinal::python
