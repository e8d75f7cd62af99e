#include "vicinal/ir/pruning.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/epilogue.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/ops.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::ir {
namespace {

bool maps_each_row(const Node& node) {
  const Value output = node.outputs.front();
  if (const auto* epilogue = node.as<Epilogue>()) {
    return !epilogue->stages.gate && !output.is_factor();
  }
  if (node.as<Matmul>() != nullptr) return is_plain_product(output) && !node.inputs[0].is_factor();
  if (node.as<Reshape>() != nullptr) return node.inputs[0].rows() == output.rows();
  return node.as<Elementwise>() != nullptr || node.as<SumChannels>() != nullptr ||
         node.as<Mask>() != nullptr;
}

bool reduces_edges(const Node& node) {
  return node.as<Spmm>() != nullptr || node.as<SegmentReduce>() != nullptr ||
         node.as<SoftmaxSum>() != nullptr;
}

}  // namespace

Pruning::Pruning(Function& function, Rows nodes, int hops, bool nested)
    : function_(&function), hops_(hops), nested_(nested) {
  for (int level = 0; level < std::max(hops, 1); ++level) {
    levels_.push_back(function.rows(fmt::format("nodes within {} hops", level)));
  }
  levels_.push_back(nodes);
}

std::vector<Value> Pruning::operator()(std::vector<Value> values, const std::vector<Value>& given) {
  find_levels(values, given);
  for (Value& value : values) value = at_level(value, 0);
  return values;
}

/// A value is computed once, at the last level that a reader needs.
void Pruning::find_levels(const std::vector<Value>& values, const std::vector<Value>& given) {
  const std::vector<const Node*> nodes = nodes_behind(values, given);
  made_.clear();
  level_of_.assign(function_->value_count(), 0);
  for (const Value value : given) level_of_[value.id()] = last_level();
  needs_edge_ids_.assign(level_of_.size(), false);
  for (const Node* node : nodes) {
    const Value output = node->outputs.front();
    const auto needs_them = [&](Value input) { return needs_edge_ids_[input.id()]; };
    needs_edge_ids_[output.id()] =
        is_on_edges(output) && (is_stored_on_edges(output) || node->as<Mask>() != nullptr ||
                                std::ranges::any_of(node->inputs, needs_them));
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    int level = 0;
    for (const Value output : (*node)->outputs) level = std::max(level, level_of_[output.id()]);
    if (!can_prune(**node, level)) level = last_level();
    for (const Value output : (*node)->outputs) level_of_[output.id()] = level;
    pass_on_level(**node, level);
  }
}

void Pruning::pass_on_level(const Node& node, int level) {
  const auto need = [&](Value input, int least) {
    if (input) {
      level_of_[input.id()] = std::max(level_of_[input.id()], std::min(least, last_level()));
    }
  };
  for (const Value input : node.inputs) need(input, level);
  if (const auto* sums = node.as<Spmm>()) {
    need(node.inputs.front(), level + 1);
    need(sums->factors.of_neighbor, level + 1);
  } else if (const auto* gather = node.as<Gather>();
             gather != nullptr && gather->end == End::source) {
    need(node.inputs.front(), level + 1);
  }
}

bool Pruning::can_prune(const Node& node, int level) const {
  const Value output = node.outputs.front();
  if (is_on_edges(output)) return true;  // as far as its reduction can be
  if (output.rows() != levels_.back()) return false;
  if (const auto* degree = node.as<Degree>()) {
    // Or all of a sample's edges would be sorted for this alone.
    return level < hops_ && !degree->is_of_larger &&
           function_->info(degree->graph).coverage != Coverage::whole;
  }
  if (!reduces_edges(node)) return maps_each_row(node);
  const OnGraph& at = *node.as<OnGraph>();
  const auto* sums = node.as<Spmm>();
  const auto needs_ids = [&](Value input) { return needs_edge_ids_[input.id()]; };
  return level < hops_ && at.end == End::target && at.graph.sources() == levels_.back() &&
         (sums == nullptr || !sums->factors.of_edge) &&
         std::ranges::none_of(node.inputs, needs_ids);
}

/// A value on edges is never stored, so it is made again for each level that reduces it.
Value Pruning::at_level(Value value, int level) {
  if (!value || value.rows().symbol < 0 || level == last_level()) return value;
  const std::pair key(value.id(), level);
  if (const auto found = made_.find(key); found != made_.end()) return found->second;
  const int own = is_on_edges(value) ? level : level_of_[value.id()];
  return made_[key] =
             own == level ? rebuilt(value, level) : picked(at_level(value, own), own, level);
}

Value Pruning::rebuilt(Value value, int level) {
  const Node& node = value.producer();
  const auto input = [&](std::size_t i, int at) { return at_level(node.inputs[i], at); };
  if (const auto* on_graph = node.as<OnGraph>()) {
    const GraphRef block = block_of(on_graph->graph, level);
    if (node.as<EdgeWeight>() != nullptr) return edge_weight(block);
    if (node.as<Degree>() != nullptr) return degree(block);
    if (node.as<Gather>() != nullptr) {
      return gather(block, on_graph->end, input(0, level + (on_graph->end == End::source ? 1 : 0)));
    }
    if (node.as<SoftmaxSum>() != nullptr) {
      const Value logits = input(0, level);
      const Value sums = softmax_sum(block, logits, input(1, level));
      return sums.producer().outputs[value.id() - node.outputs.front().id()];
    }
  }
  if (const auto* sums = node.as<Spmm>()) {
    const SpmmFactors& factors = sums->factors;
    const Value rows = input(0, level + 1);
    const Value others = spmm(block_of(sums->graph, level), End::target, sums->join, rows,
                              {.of_row = at_level(factors.of_row, level),
                               .of_neighbor = at_level(factors.of_neighbor, level + 1),
                               .is_weighted = factors.is_weighted});
    return factors.self == 0 ? others : others + factors.self * input(0, level);
  }
  Node pruned{node.primitive, {}};
  for (std::size_t i = 0; i < node.inputs.size(); ++i) pruned.inputs.push_back(input(i, level));
  if (const auto* reduce = node.as<SegmentReduce>()) {
    pruned.primitive =
        std::make_shared<SegmentReduce>(block_of(reduce->graph, level), End::target, reduce->join);
  }
  Type type = value.type();
  const auto graph = function_->graph_of(type.rows);
  type.rows = graph ? block_of(*graph, level).edges() : levels_[level];
  return function_->add(std::move(pruned), {type}).front();
}

Value Pruning::picked(Value rows, int from, int to) {
  if (nested_) return first_rows(rows, levels_[to]);
  const auto is_it = [&](const Picker& picker) { return picker.from == from && picker.to == to; };
  const auto known = std::ranges::find_if(pickers_, is_it);
  const Picker& picker =
      known != pickers_.end()
          ? *known
          : pickers_.emplace_back(Picker{function_->graph(levels_[from], levels_[to]), from, to});
  return spmm(picker.graph, End::target, Join::sum, rows, {});
}

GraphRef Pruning::block_of(GraphRef whole, int level) {
  const auto is_it = [&](const Block& block) {
    return block.whole == whole && block.level == level;
  };
  if (const auto known = std::ranges::find_if(blocks_, is_it); known != blocks_.end()) {
    return known->graph;
  }
  const GraphRef graph =
      function_->graph(levels_[level + 1], levels_[level], function_->info(whole).is_weighted);
  return blocks_.emplace_back(Block{graph, whole, level}).graph;
}

}  // namespace vicinal::ir
