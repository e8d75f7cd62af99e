// What a model is, apart from its weights. docs/models.md gives each kind as PyG's layers.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "vicinal/ops/aggregate/aggregate.hpp"

namespace vicinal {

enum class ModelKind : std::uint8_t { gcn, sage, gin, sgc, tag, gat, gatv2, agnn, appnp };

enum class Norm : std::uint8_t {
  none,
  layer,  ///< over each node's values
  batch,  ///< over all nodes, on all ranks
};

ModelKind parse_model_kind(std::string_view name);
Norm parse_norm(std::string_view name);
Reduce parse_aggregator(std::string_view name);
std::string_view name_of(ModelKind kind);
std::string_view name_of(Norm norm);

constexpr bool has_heads(ModelKind kind) {
  return kind == ModelKind::gat || kind == ModelKind::gatv2;
}

constexpr bool attends(ModelKind kind) {
  return has_heads(kind) || kind == ModelKind::agnn;
}

constexpr bool has_hops(ModelKind kind) {
  return kind == ModelKind::sgc || kind == ModelKind::tag || kind == ModelKind::agnn ||
         kind == ModelKind::appnp;
}

/// The others stack convolutions.
constexpr bool stacks_linear_maps(ModelKind kind) {
  return kind == ModelKind::agnn || kind == ModelKind::appnp;
}

/// As in PyG, the others have no use for edge weights.
constexpr bool reads_edge_weights(ModelKind kind) {
  return !attends(kind) && kind != ModelKind::sage && kind != ModelKind::gin;
}

inline constexpr Index most_layers = 1024;

/// Each kind reads only the settings that it has.
struct Architecture {
  ModelKind kind = ModelKind::gcn;
  std::vector<Index> widths = {};  ///< from the features to the scores, all heads together
  Index heads = 1;                 ///< of each layer but the last
  Index hops = 2;
  float epsilon = 0;                 ///< GIN: a node's own row counts 1 + epsilon times
  float alpha = 0.1F;                ///< APPNP: the share of each hop that returns to the start
  Reduce aggregator = Reduce::mean;  ///< of SAGE
  bool residual = false;             ///< each layer between the first and the last adds its input
  Norm norm = Norm::none;            ///< after each layer but the last

  Index layers() const { return std::ssize(widths) - 1; }
};

/// Throws an InputError that names the option, unless such a model can be built.
void validate(const Architecture& model);

/// A maximum or minimum does not commute with a product, so it needs a layer's whole, dense input.
inline bool takes_extremes(const Architecture& model) {
  return model.kind == ModelKind::sage && !is_linear(model.aggregator);
}

/// The widest rows that pass along edges.
Index widest_message(const Architecture& model);

/// The aggregations that the first layer can do on the features, before any weight.
Index hops_before_weights(const Architecture& model);

}  // namespace vicinal
