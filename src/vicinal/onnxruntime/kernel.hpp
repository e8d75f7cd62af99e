#pragma once

#include <onnxruntime_cxx_api.h>

#include "vicinal/import/compiled_model.hpp"

namespace vicinal::ort {

/// Runs one fused node, for any number of threads at once.
class Kernel : public OrtNodeComputeInfo {
 public:
  Kernel(imported::ModelFile model, Device device, const ModelOptions& options);

 private:
  void compute(Ort::KernelContext call);

  CompiledModel model_;
};

}  // namespace vicinal::ort
