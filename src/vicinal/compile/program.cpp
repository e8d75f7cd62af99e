#include "vicinal/compile/program.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "vicinal/compile/fusion.hpp"
#include "vicinal/compile/joins.hpp"
#include "vicinal/compile/regions.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::ir {
namespace {

/// Sinks that one pass over the edges serves.
struct Pass {
  std::size_t step;
  std::vector<const Node*> sinks;
};

bool widens(const Step& step) {
  return step.as<Matmul>() != nullptr && step.epilogue.empty() && step.inputs.size() == 2 &&
         step.inputs[0].rows() == step.outputs[0].rows() && step.outputs[0].rows().symbol >= 0 &&
         step.inputs[0].width() < step.outputs[0].width();
}

class StepList {
 public:
  explicit StepList(const Fusion& fusion) : fusion_(fusion) {}

  void add(const Node& node) {
    if (node.as<Concat>() != nullptr) refuse("concat", "a matmul to read it", node.inputs);
    const Value output = node.outputs.front();
    if (is_edge_sink(node) || (is_on_edges(output) && fusion_.has_step(output))) {
      return add_sink(node);
    }
    if (!fusion_.has_step(output)) return;
    const auto* epilogue = node.as<Epilogue>();
    const Value input = node.inputs.empty() ? Value() : node.inputs.front();
    if (fusion_.is_absorbed(output)) {
      const auto [kernel, addend] = fusion_.absorption_of(output);
      Step& step = steps_.emplace_back(Node{kernel->primitive, kernel->inputs, node.outputs});
      if (epilogue != nullptr) step.epilogue = epilogue->stages;
      if (addend) step.inputs.push_back(addend);
    } else if (!is_rowwise(node)) {
      steps_.push_back({node});
    } else if ((epilogue != nullptr || is_made_by(rules::cast, output)) && is_loaded(node)) {
      // The tuned copy does these alone, as it does them for a product.
      steps_.push_back(
          {{node.primitive, {input}, node.outputs}, epilogue ? epilogue->stages : Stages()});
    } else {
      std::vector<const Node*> roots = fusion_.side_results(output);
      roots.insert(roots.begin(), &node);
      steps_.push_back(region_of(roots, fusion_));
    }
  }

  /// In the order of their nodes, but for what a pass needs for its later sinks. A step that widens
  /// its rows waits for its first reader, so that fewer wide values are held at once.
  std::vector<Step> ordered() && {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      for (const Value output : steps_[i].outputs) waiting_[output.id()] = i;
    }
    auto first_waiting = steps_.begin();
    for (auto step = steps_.begin(); step != steps_.end(); ++step) {
      // Nothing moves past an effect.
      while (step->primitive->has_effect() && first_waiting != step) {
        emit_behind(first_waiting++->outputs.front());
      }
      if (!widens(*step)) emit_behind(step->outputs.front());
    }
    for (const Step& step : steps_) emit_behind(step.outputs.front());
    start_sums_early();
    return std::move(ordered_);
  }

 private:
  void start_sums_early() {
    const auto start = std::ranges::find_if(
        ordered_, [](const Step& step) { return step.as<StartAllReduce>() != nullptr; });
    if (start == ordered_.end()) return;
    const auto gives_input = [&](const Step& step) {
      return std::ranges::find_first_of(start->inputs, step.outputs, {}, storage_of) !=
             start->inputs.end();
    };
    std::rotate(
        std::find_if(std::make_reverse_iterator(start), ordered_.rend(), gives_input).base(), start,
        start + 1);
  }

  bool is_loaded(const Node& node) const {
    return std::ranges::none_of(node.inputs, [&](Value input) {
      return fusion_.is_within(input, node.outputs.front()) || made_by<Literal>(input) != nullptr;
    });
  }

  /// Sinks at one depth cannot depend on each other, nor can two such passes in a circle.
  void add_sink(const Node& node) {
    Step own = region_of({&node}, fusion_);
    const Fused& fused = *own.as<Fused>();
    std::vector<Pass>& passes = passes_[{fused.graph.id, fused.end, fusion_.depth_of(node),
                                         fusion_.effects_before(node), own.is_constant()}];
    for (Pass& pass : passes) {
      Step& step = steps_[pass.step];
      const bool overlaps =
          std::ranges::find_first_of(step.inputs, own.inputs) != step.inputs.end();
      if (!overlaps || fused.region.is_outer() || step.as<Fused>()->region.is_outer()) continue;
      std::vector<const Node*> sinks = pass.sinks;
      sinks.push_back(&node);
      // It is refused if the widths differ, or if the kernel would be too large.
      if (attempt([&] { step = region_of(sinks, fusion_); })) continue;
      pass.sinks = std::move(sinks);
      return;
    }
    passes.push_back({steps_.size(), {&node}});
    steps_.push_back(std::move(own));
  }

  void emit_behind(Value value) {
    const auto found = waiting_.find(storage_of(value).id());
    if (found == waiting_.end()) return;
    const Step& step = steps_[found->second];
    for (const Value output : step.outputs) waiting_.erase(output.id());
    for (const Value input : step.reads()) emit_behind(input);
    ordered_.push_back(step);
  }

  const Fusion& fusion_;
  std::vector<Step> steps_;
  std::map<std::tuple<int, End, int, int, bool>, std::vector<Pass>> passes_;
  std::map<Index, std::size_t> waiting_;
  std::vector<Step> ordered_;
};

bool reads_as_dense(const Node& node, Value input) {
  const auto is_it = [&](Value value) {
    return value == input || (value.is_factor() && made_by<Epilogue>(value) != nullptr &&
                              value.producer().inputs.front() == input);
  };
  const auto* product = node.as<Matmul>();
  const bool takes_it = product != nullptr && !product->transposes.right;
  return std::any_of(node.inputs.begin() + (takes_it ? 1 : 0), node.inputs.end(), is_it);
}

}  // namespace

bool Step::sums_columns() const {
  return as<Matmul>() != nullptr && !loss && outputs.size() > 1;
}

bool Step::only_drops() const {
  return as<Epilogue>() != nullptr && reads().size() == 1 && !epilogue.relu &&
         inputs[0].type() == outputs[0].type();
}

std::vector<Value> Step::reads() const {
  std::vector<Value> values = epilogue.reads();
  values.insert(values.begin(), inputs.begin(), inputs.end());
  if (loss) values.insert(values.end(), loss->inputs.begin() + 1, loss->inputs.end());
  return values;
}

Value storage_of(Value value) {
  return is_view(value) ? storage_of(value.producer().inputs.front()) : value;
}

bool is_only_multiplied(Value input, const std::vector<Value>& outputs) {
  return std::ranges::count(outputs, input) == 0 &&
         std::ranges::none_of(nodes_behind(outputs),
                              [&](const Node* node) { return reads_as_dense(*node, input); });
}

Program::Program(std::vector<Value> outputs, const std::vector<Value>& given)
    : outputs_(std::move(outputs)) {
  const std::vector<const Node*> nodes = nodes_behind(outputs_, given);
  std::vector<Value> stored = outputs_;
  stored.insert(stored.end(), given.begin(), given.end());
  const Fusion fusion(nodes, stored);
  StepList list(fusion);
  for (const Node* node : nodes) {
    const Value output = node->outputs.front();
    if (node->as<Input>() != nullptr && output.is_factor() &&
        !is_only_multiplied(output, outputs_)) {
      throw InputError("a sparse or streamed input can only be dropped out and multiplied");
    }
    list.add(*node);
  }
  steps_ = std::move(list).ordered();
}

Program Program::joined() && {
  join_steps(steps_, outputs_);
  return std::move(*this);
}

}  // namespace vicinal::ir
