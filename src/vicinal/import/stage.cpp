#include "vicinal/import/stage.hpp"

#include <algorithm>

#include "vicinal/ops/listed/fingerprint.hpp"
#include "vicinal/ops/listed/listed.hpp"
#include "vicinal/program/passes.hpp"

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
    : options_(std::move(options)), graph_(context, options_.precision), faults_(context) {}

Value Stage::input(Index number, const Tensor& tensor) {
  const Value value = graph_.input(tensor.reshape({tensor.size()}));
  inputs_of_[value.id()] = {number};
  if (!is_real(tensor.dtype()) && size_of(tensor.dtype()) >= 4) integer_inputs_.insert(number);
  return value;
}

Value Stage::constant(const Tensor& tensor) {
  auto& [known, value] = constants_[tensor.storage().data.get()];
  if (!known || known.size() != tensor.size() || known.dtype() != tensor.dtype()) {
    known = tensor;
    value =
        graph_.input(options_.weights == nullptr ? tensor.reshape({tensor.size()})
                                                 : options_.weights->on_device(context(), tensor));
  }
  return value;
}

Value Stage::add(Node node, const Layout& output) {
  std::set<Index> inputs;
  for (const Value read : node.inputs) {
    inputs.insert(inputs_of(read).begin(), inputs_of(read).end());
  }
  const Value value = graph_.add(std::move(node), {output}).front();
  inputs_of_[value.id()] = std::move(inputs);
  return value;
}

std::vector<Tensor> Stage::compute(const std::vector<Value>& values) {
  const Program program(graph_, values);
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

std::shared_ptr<const ListedPlan> Stage::keep_graph(Value sources, Value targets,
                                                    Index source_count, Index target_count) {
  for (const Value ends : {sources, targets}) {
    if (!options_.keeps_graphs || !std::ranges::includes(integer_inputs_, inputs_of(ends))) {
      return nullptr;
    }
  }
  for (const Value ends : {sources, targets}) {
    settled_.insert(inputs_of(ends).begin(), inputs_of(ends).end());
  }
  const std::vector<Tensor> ends = compute({sources, targets});
  // Each layer of a GNN lists the same edges again.
  auto& plan =
      graphs_[{fingerprint(context(), ends[0]), fingerprint(context(), ends[1]),
               static_cast<std::uint64_t>(source_count), static_cast<std::uint64_t>(target_count)}];
  if (!plan) {
    const ListedPlan quick(
        context(), sort_edges(context(), {ends[0], ends[1], source_count, target_count})[0]);
    plan = std::make_shared<const ListedPlan>(
        quick.entries() >= EdgeList::least_large ? quick.tuned() : quick);
  }
  return plan;
}

bool Stage::is_settled(Value value) {
  return std::ranges::includes(settled_, inputs_of(value));
}

Stage::Finished Stage::finish(const std::vector<Value>& outputs) {
  origins_.clear();
  std::vector<Value> wanted = outputs;
  std::erase_if(evaluated_, [&](const auto& known) { return is_settled(known.first); });
  for (const auto& [value, expected] : evaluated_) wanted.push_back(value);

  std::vector<Value> kept;
  const auto keep = [&](Value value) {
    if (is_settled(value) && !value.info().tensor && std::ranges::count(kept, value) == 0) {
      kept.push_back(value);
    }
  };
  std::ranges::for_each(wanted, keep);
  for (const Node& node : needed_nodes(graph_, wanted)) {
    if (!is_settled(node.outputs.front())) std::ranges::for_each(node.inputs, keep);
  }
  if (!kept.empty()) {
    for (std::size_t i = 0; const Tensor& tensor : compute(kept)) graph_.hold(kept[i++], tensor);
  }

  std::vector<Guard> guards;
  guards.reserve(evaluated_.size());
  for (const auto& [value, expected] : evaluated_) guards.push_back({{graph_, {value}}, expected});
  return {{graph_, outputs}, std::move(guards), settled_};
}

}  // namespace vicinal::imported
