#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "vicinal/gnn/memory_estimate.hpp"
#include "vicinal/kernels/matmul/constant_factor.hpp"
#include "vicinal/runtime/bindings.hpp"

namespace vicinal {

enum class FeatureForm : std::uint8_t {
  dense,
  sparse,
  streamed,  ///< from pinned host memory, in every pass
};

/// The form of a rank's features that the first layer runs fastest on and the device has room for.
struct DeviceFeatures {
  /// All ranks make theirs together, and take the same form. `stream` overrules the estimate of
  /// room.
  DeviceFeatures(const DatasetShard& data, Workload workload, const nn::ModelTraits& traits,
                 std::optional<bool> stream);

  FeatureForm form = FeatureForm::dense;
  ir::InputKind kind = ir::InputKind::variable;

  /// Puts those of this shard, or of another like it, on the device in that form.
  void bind(const DatasetShard& data, ir::Value input, Bindings& bindings) const;
};

}  // namespace vicinal
