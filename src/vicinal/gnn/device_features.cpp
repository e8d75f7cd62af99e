#include "vicinal/gnn/device_features.hpp"

#include "vicinal/ops/aggregate/sparse_product.hpp"

namespace vicinal {
namespace {

/// An entry of a sparse product costs about as much as ten of a dense one.
constexpr double highest_sparse_density = 0.1;

}  // namespace

DeviceFeatures::DeviceFeatures(Context& context, const Features& features,
                               Index first_layer_width) {
  // Features narrower than the layer are aggregated before the product, which makes them dense.
  if (features.columns() >= first_layer_width && features.density() <= highest_sparse_density) {
    sparse_ = std::make_shared<const SparseMatrix>(context, features.sparse());
  } else {
    dense_ = context.to_device(features.dense());
  }
}

}  // namespace vicinal
