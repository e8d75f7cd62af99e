#include "vicinal/import/stage.hpp"

#include <algorithm>

#include "vicinal/ir/elementwise.hpp"
#include "vicinal/kernels/topology/fingerprint.hpp"

namespace vicinal::imported {

Index Faults::add(std::string message) {
  messages_.push_back(std::move(message));
  return std::ssize(messages_);
}

void Faults::throw_any() const {
  if (messages_.empty()) return context_->synchronize();
  const Index number = *context_->download(flag_).data<Index>();
  if (number == 0) return;
  context_->fill(flag_.storage(), std::byte{0});
  throw RangeError(messages_.at(number - 1));
}

Stage::Stage(Context& context, StageOptions options)
    : options_(std::move(options)),
      function_({.pads_rows = false}),
      bindings_(context),
      faults_(context) {}

Value Stage::input(Index number, const Tensor& tensor) {
  const Value value = held(tensor.reshape({tensor.size()}));
  input_numbers_[value.id()] = number;
  if (!is_real(tensor.dtype()) && size_of(tensor.dtype()) >= 4) integer_inputs_.insert(number);
  return value;
}

Value Stage::constant(const Tensor& tensor) {
  auto& [known, value] = constants_[tensor.storage().data.get()];
  if (!known || known.size() != tensor.size() || known.dtype() != tensor.dtype()) {
    known = tensor;
    value = held(options_.weights == nullptr ? tensor.reshape({tensor.size()})
                                             : options_.weights->on_device(context(), tensor));
  }
  return value;
}

Value Stage::held(const Tensor& tensor) {
  const Value value = function_.input({.dtype = tensor.dtype(), .array = tensor.shape()});
  bindings_.bind(value, tensor);
  return value;
}

Value Stage::add(Op op, std::vector<Value> inputs, DType dtype, const Shape& shape) {
  return function_
      .add({std::make_shared<Opaque>(std::move(op)), std::move(inputs)},
           {{.dtype = dtype, .array = shape}})
      .front();
}

Executable Stage::compile(const std::vector<Value>& outputs, bool captures) {
  return {ir::Program(outputs), bindings_, {.captures = captures}};
}

std::vector<Tensor> Stage::compute(const std::vector<Value>& values) {
  const Executable program = compile(values, false);
  program.run();
  std::vector<Tensor> results;
  for (Index i = 0; i < std::ssize(values); ++i) {
    const Tensor& result = program.result(i);
    // The arena is kept for a result that is nearly all of it.
    if (2 * result.layout().bytes() > program.arena().bytes) {
      results.push_back(result);
    } else {
      context().copy(results.emplace_back(context().empty(result.layout())), result);
    }
  }
  faults_.throw_any();
  return results;
}

Tensor Stage::evaluate(Value value) {
  return evaluated_.emplace_back(value, context().download(compute({value}).front())).second;
}

bool Stage::settle(const std::vector<Value>& values) {
  std::set<Index> inputs = inputs_of(values);
  if (!options_.keeps_graphs || !std::ranges::includes(integer_inputs_, inputs)) return false;
  settled_.merge(inputs);
  return true;
}

std::optional<ir::GraphRef> Stage::keep_graph(Value sources, Value targets, Index source_count,
                                              Index target_count) {
  if (!settle({sources, targets})) return std::nullopt;
  const std::vector<Tensor> ends = compute({sources, targets});
  // Each layer of a GNN lists the same edges again.
  ir::GraphRef& graph =
      graphs_[{fingerprint(context(), ends[0]), fingerprint(context(), ends[1]),
               static_cast<std::uint64_t>(source_count), static_cast<std::uint64_t>(target_count)}];
  if (graph.function == nullptr) {
    const auto quick = std::make_shared<const Topology>(
        context(), EdgeList{ends[0], ends[1], source_count, target_count});
    const ir::GraphRef made = function_.graph(function_.rows("sources"), function_.rows("targets"));
    bindings_.bind(made, quick->edges() >= EdgeList::least_large ? quick->tuned() : quick);
    graph = made;
  }
  return graph;
}

std::set<Index> Stage::inputs_of(const std::vector<Value>& values) {
  const auto merged = [&](const std::vector<Value>& all) {
    std::set<Index> inputs;
    for (const Value value : all) {
      inputs.insert(inputs_of_[value.id()].begin(), inputs_of_[value.id()].end());
    }
    return inputs;
  };
  for (; nodes_seen_ < function_.nodes().size(); ++nodes_seen_) {
    const ir::Node& node = function_.nodes()[nodes_seen_];
    const auto own = input_numbers_.find(node.outputs.front().id());
    inputs_of_.insert(inputs_of_.end(), node.outputs.size(),
                      own == input_numbers_.end() ? merged(node.inputs) : std::set{own->second});
  }
  return merged(values);
}

bool Stage::is_settled(Value value) {
  return std::ranges::includes(settled_, inputs_of({value}));
}

Stage::Finished Stage::finish(const std::vector<Value>& outputs) {
  origins_.clear();
  std::vector<Value> wanted = outputs;
  std::erase_if(evaluated_, [&](const auto& known) { return is_settled(known.first); });
  for (const auto& [value, expected] : evaluated_) wanted.push_back(value);

  std::vector<Value> kept;
  const auto keep = [&](Value view) {
    const Value value = storage_of(view);
    const bool can_be_stored = !is_on_edges(value) && ir::made_by<ir::Literal>(value) == nullptr;
    if (can_be_stored && is_settled(value) && !bindings_.has(value) &&
        std::ranges::count(kept, value) == 0) {
      kept.push_back(value);
    }
  };
  std::ranges::for_each(wanted, keep);
  for (const ir::Node* node : nodes_behind(wanted)) {
    if (!is_settled(node->outputs.front())) std::ranges::for_each(node->inputs, keep);
  }
  if (!kept.empty()) {
    for (std::size_t i = 0; const Tensor& tensor : compute(kept)) bindings_.bind(kept[i++], tensor);
  }

  std::vector<Guard> guards;
  guards.reserve(evaluated_.size());
  for (const auto& [value, expected] : evaluated_) {
    guards.push_back({compile({value}, true), expected});
  }
  return {compile(outputs, true), std::move(guards), settled_};
}

}  // namespace vicinal::imported
