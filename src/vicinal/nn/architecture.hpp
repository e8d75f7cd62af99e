// What a model is, apart from its weights. docs/models.md gives each as PyG's layers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "vicinal/ir/ops.hpp"

namespace vicinal {

namespace nn {
class Layer;
}

/// The options of a model, each of which may be left open.
struct Hyperparameters {
  std::optional<Index> layers = {};
  std::optional<Index> hidden = {};  ///< to a head
  std::optional<Index> heads = {};
  std::optional<Index> hops = {};
  std::optional<float> epsilon = {};
  std::optional<float> alpha = {};
  std::optional<float> theta = {};
  std::optional<Reduce> aggregator = {};
  std::optional<float> dropout = {};
  std::optional<float> attention_dropout = {};  ///< by default as `dropout`, if it has heads
  std::optional<double> lr = {};
  std::optional<double> weight_decay = {};
};

/// A layer's function, and how such layers are stacked and trained.
struct ModelType {
  using Apply = ir::Value (*)(const nn::Layer& layer, ir::Value x);

  const char* name;   ///< as --model takes it
  const char* title;  ///< as reports print it
  Apply layer;
  /// Where they differ from a GCN's. Of heads, hops, epsilon, alpha, theta and the aggregator, the
  /// model has those that are set here.
  Hyperparameters defaults = {};
  ir::Value (*activation)(ir::Value) = ir::relu;
  Apply before_last = nullptr;  ///< on the last layer's input, before its dropout
  Apply after_last = nullptr;   ///< on the logits, and on the embeddings
  Index least_layers = 1;
  Index added_layers = 0;  ///< that --layers does not count
};

/// The first is the GCN.
std::span<const ModelType* const> built_in_models();

enum class Norm : std::uint8_t {
  none,
  layer,  ///< over each node's values
  batch,  ///< over all nodes, on all ranks
};

inline constexpr Index most_layers = 1024;

/// Each type reads only the settings that it has.
struct Architecture {
  const ModelType* type = built_in_models().front();
  std::vector<Index> widths = {};  ///< from the features to the logits, all heads together
  Index heads = 1;                 ///< of each layer but the last
  Index hops = 2;
  float epsilon = 0;                 ///< a node's own row counts 1 + epsilon times
  float alpha = 0.1F;                ///< the fraction of each hop that returns to the start
  float theta = 0.5F;                ///< how far a GCNII's weights are from the identity
  Reduce aggregator = Reduce::mean;  ///< of SAGE
  bool residual = false;             ///< each layer between the first and the last adds its input
  Norm norm = Norm::none;            ///< after each layer but the last
  Index edge_features = 0;           ///< that it reads

  Index layers() const { return std::ssize(widths) - 1; }
};

/// Throws an InputError that names the option, unless such a model can be built.
void validate(const Architecture& model);

const ModelType* parse_model_type(std::string_view name);
Norm parse_norm(std::string_view name);
Reduce parse_reduce(std::string_view name);
Reduce parse_aggregator(std::string_view name);
std::string_view name_of(Norm norm);
std::string_view name_of(Reduce reduce);

}  // namespace vicinal
