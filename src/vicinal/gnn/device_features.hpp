#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "vicinal/gnn/memory_estimate.hpp"
#include "vicinal/kernels/matmul/constant_factor.hpp"

namespace vicinal {

enum class FeatureForm : std::uint8_t {
  dense,
  sparse,
  streamed,  ///< from pinned host memory, in every pass
};

/// A rank's features, in the form that the first layer runs fastest on and the device has room for.
struct DeviceFeatures {
  /// All ranks make theirs together, and take the same form. `stream` overrules the estimate of
  /// room.
  DeviceFeatures(const DatasetShard& data, Workload workload, const nn::ModelTraits& traits,
                 std::optional<bool> stream);

  FeatureForm form = FeatureForm::dense;
  ir::InputKind kind = ir::InputKind::variable;
  Tensor dense;
  std::shared_ptr<const ConstantFactor> factor;  ///< in place of that
};

}  // namespace vicinal
