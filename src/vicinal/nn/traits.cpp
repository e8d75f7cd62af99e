// What a model asks of its data, as trial functions show it.
#include <algorithm>
#include <set>

#include "vicinal/compile/fusion.hpp"
#include "vicinal/compile/program.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/segments.hpp"
#include "vicinal/nn/network.hpp"

namespace vicinal::nn {
namespace {

/// The nodes behind a model's logits, if its features are of that kind.
struct Probe {
  Probe(const Architecture& model, InputKind features)
      : network(model, {.features = features, .is_weighted = true}),
        logits(network.forward().logits),
        nodes(nodes_behind({logits})) {}

  Network network;
  Value logits;
  std::vector<const Node*> nodes;
};

bool passes_rows(const Node& node) {
  return (node.as<Spmm>() != nullptr || is_edge_sink(node)) &&
         node.outputs.front().extent() == Extent::column;
}

}  // namespace

std::vector<Parameter> parameters_of(const Architecture& model) {
  std::vector<Parameter> all = Probe(model, InputKind::variable).network.parameters;
  for (Parameter& parameter : all) parameter.value = {};
  return all;
}

std::map<std::string, bool> tables_of(const Architecture& model) {
  const Probe sparse(model, InputKind::factor);
  std::map<Index, bool> multiplied;
  std::set<Index> read_whole;
  for (const Node* node : sparse.nodes) {
    if (node->as<Matmul>() != nullptr && node->inputs[0].is_factor()) {
      multiplied[node->inputs[1].id()] = node->inputs[0].rows() != sparse.network.graph.targets();
    } else {
      for (const Value input : node->inputs) read_whole.insert(input.id());
    }
  }
  std::map<std::string, bool> tables;
  for (const Parameter& parameter : sparse.network.parameters) {
    const Index id = parameter.value.id();
    if (multiplied.contains(id) && !read_whole.contains(id)) {
      tables[parameter.name] = multiplied[id];
    }
  }
  if (tables.size() != multiplied.size()) tables.clear();
  return tables;
}

ModelTraits traits_of(const Architecture& whole) {
  // Of its layers on one relation.
  Architecture model = whole;
  model.level = Level::nodes;
  model.decoder = Decoder::none;
  model.relation_targets.clear();
  Architecture with_edges = model;
  with_edges.edge_features = std::max<Index>(model.edge_features, 1);
  ModelTraits traits;
  const Probe given(with_edges, InputKind::variable);
  traits.reads_edge_features =
      std::ranges::count(given.nodes, &given.network.edge_features.producer()) > 0;
  // A layer may need them.
  const Architecture& built =
      attempt([&] { Probe(model, InputKind::variable); }) ? with_edges : model;
  const Probe plain(built, InputKind::variable);
  traits.hops = hops_behind({plain.logits}, plain.logits.rows())[plain.logits.id()];
  for (const Node* node : plain.nodes) {
    const Value output = node->outputs.front();
    const auto* spmm = node->as<Spmm>();
    if (passes_rows(*node)) traits.widest_message = std::max(traits.widest_message, output.width());
    traits.has_spmm |= spmm != nullptr;
    traits.has_regions |= is_edge_sink(*node);
    traits.reads_edge_weights |=
        node->as<EdgeWeight>() != nullptr || (spmm != nullptr && spmm->factors.is_weighted);
  }
  const Probe sparse(built, InputKind::factor);
  traits.takes_sparse_features = is_only_multiplied(sparse.network.features, {sparse.logits});
  traits.takes_streamed_features =
      traits.takes_sparse_features && model.type->relations != Relations::by_pairs;
  const Probe constant(built, InputKind::constant);
  traits.hops_before_weights = std::ranges::count_if(constant.nodes, [](const Node* node) {
    return passes_rows(*node) && node->outputs.front().is_constant();
  });
  return traits;
}

}  // namespace vicinal::nn
