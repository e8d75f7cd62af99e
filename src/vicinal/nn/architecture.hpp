// What a model is, apart from its weights. docs/models.md gives each as PyG's layers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "vicinal/core/level.hpp"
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
  std::optional<Index> blocks = {};
  std::optional<float> epsilon = {};
  std::optional<float> alpha = {};
  std::optional<float> theta = {};
  std::optional<Reduce> aggregator = {};
  std::optional<float> dropout = {};
  std::optional<float> attention_dropout = {};  ///< by default as `dropout`, if it has heads
  std::optional<double> lr = {};
  std::optional<double> weight_decay = {};
  std::optional<double> embedding_lr = {};
};

/// What a model makes of the types of edges.
enum class Relations : std::uint8_t {
  each,      ///< its layer runs on each with weights of its own, and a node takes their mean
  by_pairs,  ///< its layer reads nn::Pairs
  ignored,
};

/// A layer's function, and how such layers are stacked and trained.
struct ModelType {
  using Apply = ir::Value (*)(const nn::Layer& layer, ir::Value x);

  const char* name;   ///< as --model takes it
  const char* title;  ///< as reports print it
  Apply layer;
  /// Where they differ from a GCN's. Of heads, hops, blocks, epsilon, alpha, theta and the
  /// aggregator, the model has those that are set here.
  Hyperparameters defaults = {};
  ir::Value (*activation)(ir::Value) = ir::relu;
  Apply before_last = nullptr;  ///< on the last layer's input, before its dropout
  Apply after_last = nullptr;   ///< on the logits, and on the embeddings
  Index least_layers = 1;
  Index added_layers = 0;  ///< that --layers does not count
  Relations relations = Relations::each;
  bool has_maps = false;  ///< always, before and after its layers
};

/// The first is the GCN.
std::span<const ModelType* const> built_in_models();

enum class Norm : std::uint8_t {
  none,
  layer,  ///< over each node's values
  batch,  ///< over all nodes, on all ranks
};

enum class Activation : std::uint8_t { automatic, relu, elu, gelu };

/// How two nodes' embeddings give the score of a link.
enum class Decoder : std::uint8_t { none, dot, distmult };

enum class LinkLoss : std::uint8_t {
  logistic,  ///< binary cross-entropy of links and of negatives
  softmax,   ///< of each link against negatives; with one, BPR
};

inline constexpr Index most_layers = 1024;

/// Each type reads only the settings that it has.
struct Architecture {
  const ModelType* type = built_in_models().front();
  std::vector<Index> widths = {};  ///< from the features to the logits, maps included
  Index heads = 1;                 ///< of each layer but the last
  Index hops = 2;
  float epsilon = 0;                 ///< a node's own row counts 1 + epsilon times
  float alpha = 0.1F;                ///< the fraction of each hop that returns to the start
  float theta = 0.5F;                ///< how far a GCNII's weights are from the identity
  Reduce aggregator = Reduce::mean;  ///< of SAGE
  bool residual = false;             ///< each layer between the first and the last adds its input
  Norm norm = Norm::none;            ///< after each layer but the last
  Index edge_features = 0;           ///< that it reads

  Index blocks = 1;  ///< on the diagonal of an R-GCN's matrices between hidden rows

  Activation activation = Activation::automatic;
  bool input_map = false;     ///< a Linear before the layers
  bool output_map = false;    ///< one after them; for edges and graphs, two
  bool feed_forward = false;  ///< a block after each hidden layer
  bool jump = false;          ///< the output map reads every layer's output

  Level level = Level::nodes;
  Reduce pooling = Reduce::mean;    ///< of a graph's nodes
  Index head_features = 0;          ///< of an edge that gets a label
  Decoder decoder = Decoder::none;  ///< for links: the logits are then the nodes' embeddings
  Index link_relations = 1;         ///< that DistMult has a vector for

  Index node_types = 1;
  /// The type of node at which each relation ends, reverses included. Empty without types.
  std::vector<Index> relation_targets = {};

  Index layers() const {
    return std::ssize(widths) - 1 - (input_map ? 1 : 0) - (output_map ? 1 : 0);
  }
  Index relations() const { return std::max<Index>(std::ssize(relation_targets), 1); }
  /// Whether it labels edges or graphs.
  bool has_head() const { return level != Level::nodes && decoder == Decoder::none; }
};

/// Throws an InputError that names the option, unless such a model can be built.
void validate(const Architecture& model);

const ModelType* parse_model_type(std::string_view name);
Activation parse_activation(std::string_view name);
Decoder parse_decoder(std::string_view name);
LinkLoss parse_link_loss(std::string_view name);
Reduce parse_pooling(std::string_view name);
Norm parse_norm(std::string_view name);
Reduce parse_reduce(std::string_view name);
Reduce parse_aggregator(std::string_view name);
std::string_view name_of(Activation activation);
std::string_view name_of(Decoder decoder);
std::string_view name_of(LinkLoss loss);
std::string_view name_of(Norm norm);
std::string_view name_of(Reduce reduce);

}  // namespace vicinal
