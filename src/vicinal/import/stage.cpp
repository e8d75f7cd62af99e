#include "vicinal/import/stage.hpp"

#include <algorithm>
#include <ranges>

#include "vicinal/core/module.hpp"
#include "vicinal/ir/elementwise.hpp"
#include "vicinal/kernels/topology/fingerprint.hpp"

namespace vicinal::imported {
namespace {

/// The compiler may fuse others away, but such a value is always stored as it is.
bool is_stored(const ir::Node& node) {
  return ir::made_by<Opaque>(node.outputs.front()) != nullptr;
}

/// It starts from the stored values that are bound, or each guard would compile all before it.
ir::Program program_for(const std::vector<Value>& outputs, const Bindings& bindings) {
  std::vector<Value> given;
  std::set<Index> seen;
  for (std::vector<Value> wanted = outputs; !wanted.empty();) {
    const Value value = wanted.back();
    wanted.pop_back();
    if (!seen.insert(value.id()).second) continue;
    const ir::Node& node = value.producer();
    if (bindings.has(value) && is_stored(node)) {
      given.push_back(value);
    } else {
      wanted.insert(wanted.end(), node.inputs.begin(), node.inputs.end());
    }
  }
  return ir::Program(outputs, given);
}

template <class Form>
std::optional<dnn::Planned> plan_with_cudnn(const StageOptions& options, const Form& form) {
  if constexpr (dnn::is_built) {
    if (const dnn::Library* library = options.cudnn()) return library->plan(form);
  }
  return std::nullopt;
}

}  // namespace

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

const dnn::OneDnn* Stage::onednn() const {
  if (context().on_gpu()) return nullptr;
  static const Module module("onednn");
  static const dnn::OneDnn library = module ? module.entry<dnn::OneDnn>() : dnn::OneDnn();
  return module ? &library : nullptr;
}

std::optional<dnn::Planned> Stage::plan_in_library(const dnn::Convolution& op) const {
  if (context().on_gpu()) return plan_with_cudnn(options_, op);
  return onednn() != nullptr ? onednn()->convolution(op, context().simd()) : std::nullopt;
}

std::optional<dnn::Planned> Stage::plan_in_library(const DenseAttention& op) const {
  if (context().on_gpu()) return plan_with_cudnn(options_, op);
  return onednn() != nullptr ? onednn()->attention(op, context().simd()) : std::nullopt;
}

Value Stage::input(Index number, const Tensor& tensor) {
  const Value value = held(tensor.reshape({tensor.size()}));
  input_numbers_[value.id()] = number;
  if (!is_real(tensor.dtype()) && size_of(tensor.dtype()) >= 4) integer_inputs_.insert(number);
  return value;
}

Value Stage::changing(const Tensor& tensor) {
  const Value value = held(tensor);
  input_numbers_[value.id()] = -1;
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

std::vector<Tensor> Stage::compute(const std::vector<Value>& values, Bindings& bindings) {
  if (values.empty()) return {};
  const Executable program(program_for(values, bindings), bindings, {.captures = false});
  program.run();
  std::vector<Tensor> results;
  for (Index i = 0; i < std::ssize(values); ++i) {
    const Tensor& result = program.result(i);
    // The arena is kept for a result that is nearly all of it.
    if (bindings.has(values[i]) || 2 * result.layout().bytes() > program.arena().bytes) {
      results.push_back(result);
    } else {
      context().copy(results.emplace_back(context().empty(result.layout())), result);
    }
  }
  faults_.throw_any();
  return results;
}

// What the next such value will need is not known yet, so the last results on the way are kept.
Tensor Stage::evaluate(Value value) {
  constexpr Index most_bytes = Index{1} << 28;
  std::vector<Value> wanted{value};
  const std::vector<const ir::Node*> nodes = nodes_behind(wanted, computed_);
  for (const ir::Node* node : std::views::reverse(nodes)) {
    const Value made = node->outputs.front();
    if (!is_stored(*node) || made == value) continue;
    const Index bytes = Layout::contiguous(made.dtype(), made.type().array).bytes();
    if (bytes > most_bytes - computed_bytes_) continue;
    computed_bytes_ += bytes;
    wanted.push_back(made);
  }
  const std::vector<Tensor> results = compute(wanted);
  for (std::size_t i = 1; i < wanted.size(); ++i) {
    bindings_.bind(computed_.emplace_back(wanted[i]), results[i]);
  }
  return evaluated_.emplace_back(value, context().download(results.front())).second;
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

std::vector<std::vector<Value>> Stage::handed_on(const std::vector<Value>& guarded,
                                                 const std::vector<Value>& outputs) const {
  std::vector<std::vector<Value>> handed(guarded.size());
  std::map<Index, std::size_t> makers;
  for (std::size_t program = 0; program <= guarded.size(); ++program) {
    std::vector<Value> wanted = program < guarded.size() ? std::vector{guarded[program]} : outputs;
    for (std::set<Index> seen; !wanted.empty();) {
      const Value value = wanted.back();
      wanted.pop_back();
      if (bindings_.has(value) || !seen.insert(value.id()).second) continue;
      const std::size_t maker = is_stored(value.producer())
                                    ? makers.try_emplace(value.id(), program).first->second
                                    : program;
      if (maker == program) {
        wanted.insert(wanted.end(), value.producer().inputs.begin(), value.producer().inputs.end());
      } else if (std::ranges::count(handed[maker], value) == 0) {
        handed[maker].push_back(value);
      }
    }
  }
  return handed;
}

Stage::Finished Stage::finish(const std::vector<Value>& outputs) {
  origins_.clear();
  Bindings planning = bindings_;
  for (const Value value : computed_) bindings_.forget(value);
  std::vector<Value> guarded;
  std::vector<Index> numbers;
  for (Index number = 0; number < std::ssize(evaluated_); ++number) {
    if (is_settled(evaluated_[number].first)) continue;
    guarded.push_back(evaluated_[number].first);
    numbers.push_back(number);
  }
  std::vector<Value> wanted = outputs;
  wanted.insert(wanted.end(), guarded.begin(), guarded.end());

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
  for (std::size_t i = 0; const Tensor& tensor : compute(kept, planning)) {
    bindings_.bind(kept[i++], tensor);
  }

  std::vector<Guard> guards;
  guards.reserve(guarded.size());
  for (std::size_t i = 0; const std::vector<Value>& handed : handed_on(guarded, outputs)) {
    const std::vector<Tensor> tensors = compute(handed, planning);
    std::vector<Value> results{guarded[i]};
    for (std::size_t j = 0; j < handed.size(); ++j) {
      bindings_.write_to(handed[j], tensors[j]);
      if (handed[j] != guarded[i]) results.push_back(handed[j]);
    }
    guards.push_back(
        {{program_for(results, bindings_), bindings_}, evaluated_[numbers[i]].second, numbers[i]});
    for (std::size_t j = 0; j < handed.size(); ++j) {
      bindings_.forget(handed[j]);
      bindings_.bind(handed[j], tensors[j]);
      planning.bind(handed[j], tensors[j]);
    }
    ++i;
  }
  return {{program_for(outputs, bindings_), bindings_, {.spare = std::move(options_.spare)}},
          std::move(guards),
          settled_};
}

}  // namespace vicinal::imported
