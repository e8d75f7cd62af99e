#pragma once

#include <onnxruntime_cxx_api.h>

#include "vicinal/import/compiled_model.hpp"

namespace vicinal::ort {

/// One session's.
class Provider : public OrtEp {
 public:
  /// Throws an InputError for an option that it cannot follow.
  Provider(const char* name, Device device, const Ort::ConstSessionOptions& session,
           const OrtLogger* logger);

 private:
  void claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support);

  const char* name_;
  Device device_;
  Ort::Logger logger_;
  ModelOptions options_;
  std::set<std::string> reported_;
};

}  // namespace vicinal::ort
