// A model as a function of its features, its graph and its parameters.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "vicinal/ir/function.hpp"
#include "vicinal/ir/pruning.hpp"
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn {

struct Parameter {
  std::string name;
  Shape shape;       ///< in PyG. A matrix lies transposed on the device, and all else as one row.
  double bound = 0;  ///< it starts uniform within this of `center`
  float center = 0;
  bool is_trained = true;
  bool is_fixed = false;  ///< by the architecture, so that a checkpoint must agree
  bool is_stack = false;  ///< of matrices that lie as they are, one under another
  Value value = {};

  bool is_matrix() const { return shape.size() == 2 && !is_stack; }
};

/// What a function depends on, beside the model.
struct NetworkForm {
  DType dtype = DType::float32;  ///< of the features, and so of the activations
  InputKind features = InputKind::variable;
  bool is_weighted = false;
  FunctionOptions options = {};
  Coverage coverage = Coverage::whole;
  int sampled_hops = 0;  ///< of a sample
  bool has_later_nodes = false;
  /// Whether a parameter that only sparse features multiply is bound as the rows that they name.
  bool takes_table_rows = false;
};

/// What makes a pass a training one.
struct Noise {
  DropoutRate dropout = {};  ///< before each layer
  float attention_dropout = 0;
};

class Network {
 public:
  Network(const Architecture& architecture, const NetworkForm& form);

  struct Outputs {
    Value logits;                 ///< float32. For links, the embeddings of all ranks' nodes.
    Value embeddings;             ///< float32: what the last layer maps to the logits
    Value relation_vectors = {};  ///< DistMult's
  };

  /// Each layer but the last is followed by its norm, its activation, its residual and any
  /// feed-forward block. So is the last, before an output map.
  Outputs forward(const std::optional<Noise>& noise = {});
  /// In a sample, over the nodes whose row of it has all the hops that it needs.
  Value mean_over_nodes(Value x);
  /// How many those are, on all ranks.
  Value count_of_nodes(Value x);
  /// Gives the input that it has already, if it has one of that name.
  Value declare(Parameter parameter, Type type);

  Architecture model;
  Function function;
  GraphRef graph;
  Value features;
  Value edge_features;
  Value node_count;  ///< a constant scalar: of those present, on all ranks together
  Value present;     ///< 0 at the nodes that a split by time puts later, and else 1; or absent

  struct RelationInputs {
    GraphRef graph;
    Value edge_features;
  };
  std::vector<RelationInputs> relations;  ///< for a layer that runs on each
  Pairs pairs;
  std::vector<Value> type_masks;  ///< a scalar for each node, if they have types
  Rows items;                     ///< what the logits are of
  /// From the nodes to those: an edge's source and its target; a graph's nodes; or for links all.
  std::vector<GraphRef> to_items;
  Value head_features;

  /// Of a sample. The outputs, or the graphs to the items, are then of its first level alone.
  std::optional<Pruning> seeds;
  std::map<int, Value> level_masks;  ///< 1 for the nodes of each level that a mean is taken over
  std::vector<Value> graph_means;    ///< of constants, which a sample must be given

  /// The rows of the tables that the features multiply, and of those that the pairs' features do.
  std::optional<Rows> feature_rows;
  std::optional<Rows> pair_feature_rows;

  std::vector<Parameter> parameters;
  std::vector<Value> updates;  ///< of buffers, by training passes

 private:
  /// From what the output map reads.
  Outputs mapped(const Layer& last, std::vector<Value> parts, const DropoutRate& rate);
  Outputs for_links(const Layer& last, Value embeddings) const;
  Value activated(Value x) const;
  /// The norm, the activation, the residual and the feed-forward block, of a layer's x and y.
  Value after_layer(const Layer& layer, Value x, Value y, const DropoutRate& rate);
  Value mask_of_nodes(Value x);
  void name_table_rows();

  std::map<std::string, std::size_t> places_;
  std::map<std::string, Rows> table_rows_;
};

/// In the order in which they are declared, without their values.
std::vector<Parameter> parameters_of(const Architecture& model);

/// The parameters that sparse features multiply, and for each whether those are the pairs'. None if
/// any is read in another way too.
std::map<std::string, bool> tables_of(const Architecture& model);

/// What a model asks of its data and its graph, as its function shows it.
struct ModelTraits {
  int hops = 0;              ///< how far a node's output reaches
  Index widest_message = 1;  ///< that passes along edges
  bool has_spmm = false;
  bool has_regions = false;  ///< on edges
  bool reads_edge_weights = false;
  bool reads_edge_features = false;
  bool takes_sparse_features = false;
  bool takes_streamed_features = false;
  /// Passes over the edges that read the features alone, and so need only run once.
  Index hops_before_weights = 0;
};

ModelTraits traits_of(const Architecture& model);

}  // namespace vicinal::nn
