#include "vicinal/onnxruntime/kernel.hpp"

#include "vicinal/import/onnx/tensors.hpp"
#include "vicinal/onnxruntime/memory.hpp"
#include "vicinal/onnxruntime/status.hpp"

namespace vicinal::ort {

Kernel::Kernel(imported::ModelFile model, Device device, const ModelOptions& options)
    : OrtNodeComputeInfo{}, model_(std::move(model), device, options) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = static_cast<Kernel*>(self);
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo*, void* state, OrtKernelContext* call) {
    return status_of([&] { static_cast<Kernel*>(state)->compute(Ort::KernelContext(call)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void Kernel::compute(Ort::KernelContext call) {
  const Device device = model_.context().device();
  finish_stream(device, call.GetGPUComputeStream());
  NamedArrays inputs;
  for (std::size_t i = 0; const imported::Port& port : model_.inputs()) {
    inputs.emplace(port.name, borrowed(call.GetInput(i++)));
  }
  std::size_t made = 0;
  model_.run(inputs, [&](const Layout& layout) {
    Ort::UnownedValue output = call.GetOutput(made, layout.shape);
    const auto type = imported::dtype_of_onnx(output.GetTensorTypeAndShapeInfo().GetElementType());
    if (type != layout.dtype) {
      throw Error("Vicinal and ONNX Runtime differ on the type of " + model_.outputs()[made].name);
    }
    ++made;
    return Tensor::borrow(output.GetTensorMutableRawData(), layout, device);
  });
}

}  // namespace vicinal::ort
