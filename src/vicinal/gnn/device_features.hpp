#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "vicinal/gnn/memory_estimate.hpp"
#include "vicinal/program/op_graph.hpp"

namespace vicinal {

enum class FeatureForm : std::uint8_t {
  dense,
  sparse,
  streamed,  ///< from pinned host memory, in every pass
};

/// A rank's features, in the form that the first layer runs fastest on and the device has room for.
class DeviceFeatures {
 public:
  /// All ranks make theirs together, and take the same form. `stream` overrules the estimate of
  /// room.
  DeviceFeatures(const DatasetShare& data, const Workload& workload,
                 std::optional<bool> stream = {});

  FeatureForm form() const { return form_; }
  /// As a Constant, if the first layer is to aggregate them once for all epochs.
  Value input_to(OpGraph& graph) const;
  /// Frees what no Program reads. There can be no more inputs.
  void release() { constant_.reset(); }

 private:
  FeatureForm form_ = FeatureForm::dense;
  std::shared_ptr<const ConstantFactor> factor_;
  std::shared_ptr<Constant> constant_;
  Tensor dense_;
};

}  // namespace vicinal
