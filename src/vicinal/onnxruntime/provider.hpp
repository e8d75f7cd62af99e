#pragma once

#include <onnxruntime_cxx_api.h>

#include "vicinal/import/compiled_model.hpp"

namespace vicinal::ort {

inline constexpr const char* provider_name = "VicinalExecutionProvider";

/// One session's.
class Provider : public OrtEp {
 public:
  /// Throws an InputError for an option that it cannot follow.
  Provider(const Ort::ConstSessionOptions& session, const OrtLogger* logger);

 private:
  void claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support);

  Ort::Logger logger_;
  Device device_;
  ModelOptions options_;
  std::set<std::string> reported_;
};

}  // namespace vicinal::ort
