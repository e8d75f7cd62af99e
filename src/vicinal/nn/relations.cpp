// What layers use where nodes and edges have types.
#include <cmath>

#include <fmt/format.h>

#include "vicinal/ir/groups.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/nn/network.hpp"

namespace vicinal::nn {

const Pairs& Layer::pairs() const {
  if (model.type->relations == Relations::by_pairs) return network_->pairs;
  throw InputError("a layer that reads pairs needs Relations::by_pairs in its ModelType");
}

Value Layer::relation_linear(const std::string& name, Value x, Index out, Index blocks) const {
  const Index relations = model.relations();
  const Value matrices =
      stack(name,
            blocks == 1 ? Shape{relations, x.width(), out}
                        : Shape{relations, blocks, x.width() / blocks, out / blocks},
            Init::glorot);
  if (!x.is_factor() || blocks > 1) {
    return grouped_matmul(picked(pairs().from_nodes, x), matrices, blocks);
  }
  return matmul(dropout(pairs().features, input_dropout_), matrices);
}

Value Layer::for_each_relation_and_head(const std::string& name) const {
  const Index relations = model.relations();
  const Value table = network_->declare(
      {.name = full_name(name), .shape = {relations, heads}, .center = 1, .is_stack = true},
      Type::per_head(Rows::fixed(relations), heads));
  const GraphRef picker = pairs().from_relations;
  return relations == 1 ? table : segment_sum(picker, at_source(picker, table));
}

Value Layer::for_each_type(const std::string& name,
                           const std::function<Value(const Layer&)>& make) const {
  Value sum;
  for (Index type = 0; type < model.node_types; ++type) {
    const Value own = make(named(fmt::format("{}.{}.{}", prefix_, name, type)));
    if (model.node_types == 1) return own;
    sum = sum ? sum + own * network_->type_masks[type] : own * network_->type_masks[type];
  }
  return sum;
}

Value Layer::over_relations(Value x) const {
  if (network_->relations.empty()) return model.type->layer(*this, x);
  const std::vector<Index>& types = model.relation_targets;
  std::vector<Value> sums(model.node_types);
  for (std::size_t relation = 0; relation < types.size(); ++relation) {
    Layer own = *this;
    own.graph = network_->relations[relation].graph;
    own.edge_features = network_->relations[relation].edge_features;
    own.suffix_ = fmt::format(".relations.{}", relation);
    const Value y = split_heads(model.type->layer(own, x), 1);
    Value& sum = sums[types[relation]];
    sum = sum ? sum + y : y;
  }
  Value all;
  for (Index type = 0; type < model.node_types; ++type) {
    if (!sums[type]) continue;
    Value mean = sums[type] * (1 / static_cast<float>(std::ranges::count(types, type)));
    if (model.node_types > 1) mean = mean * network_->type_masks[type];
    all = all ? all + mean : mean;
  }
  return all;
}

}  // namespace vicinal::nn
