#include "vicinal/import/compiled_model.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/import/read.hpp"
#include "vicinal/import/rules.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr std::size_t most_plans = 16;

std::string listed(const auto& all, const auto& text_of) {
  std::string text;
  for (const auto& each : all) text += (text.empty() ? "" : ", ") + std::string(text_of(each));
  return text;
}

imported::ModelFile read_runnable(const Path& path) {
  imported::ModelFile model = imported::read_model(path);
  if (!model.lacks.empty()) {
    fail_in(path, "it needs what Vicinal lacks: " + listed(model.lacks, std::identity()));
  }
  return model;
}

bool fits(const imported::Port& port, const Tensor& tensor) {
  const auto agrees = [](const imported::Extent& extent, Index size) {
    return extent.size.value_or(size) == size;
  };
  return port.dtype.value_or(tensor.dtype()) == tensor.dtype() &&
         (!port.shape || std::ranges::equal(*port.shape, tensor.shape(), agrees));
}

}  // namespace

/// For inputs of one set of shapes, and of the values that decide other shapes.
class CompiledModel::Plan {
 public:
  Plan(CompiledModel& owner, const std::vector<Tensor>& inputs)
      : context_(&owner.context_), stage_(owner.context_, owner.weights_) {
    imported::Arrays arrays;
    for (const Tensor& input : inputs) {
      const Tensor& held =
          inputs_.emplace_back(context_->empty(Layout::contiguous(input.dtype(), input.shape())));
      arrays.emplace_back(stage_, stage_.graph().input(held.reshape({held.size()})), held.shape());
    }
    arrays.resize(owner.model_.network.inputs.size());
    upload(inputs);
    std::vector<Value> results;
    for (const imported::Array& output : lower(owner.model_, arrays)) {
      const imported::Buffer& buffer = output.buffer();
      results.push_back(buffer.constant ? stage_.constant(buffer.constant) : buffer.value);
      shapes_.push_back(output.shape());
    }
    program_ = std::make_unique<Program>(stage_.graph(), results);
  }

  /// If so, it now holds them.
  bool takes(const std::vector<Tensor>& inputs) const {
    const auto is_alike = [](const Tensor& a, const Tensor& b) {
      return a.dtype() == b.dtype() && a.shape() == b.shape();
    };
    if (!std::ranges::equal(inputs, inputs_, is_alike)) return false;
    upload(inputs);
    return stage_.guards_hold();
  }

  std::vector<Tensor> run() const {
    program_->run();
    stage_.throw_any_fault();
    std::vector<Tensor> outputs;
    outputs.reserve(shapes_.size());
    for (const Shape& shape : shapes_) {
      outputs.push_back(context_->download(program_->result(std::ssize(outputs))).reshape(shape));
    }
    return outputs;
  }

 private:
  void upload(const std::vector<Tensor>& inputs) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) context_->copy(inputs_[i], inputs[i]);
  }

  Context* context_;
  imported::Stage stage_;
  std::vector<Tensor> inputs_;
  std::vector<Shape> shapes_;
  std::unique_ptr<Program> program_;
};

CompiledModel::CompiledModel(const Path& path, Device device)
    : model_(read_runnable(path)), context_(device) {
  inputs_.resize(inputs_.size() - model_.variables.size());
  outputs_.resize(outputs_.size() - model_.variables.size());
}

CompiledModel::~CompiledModel() {
  attempt([&] {
    const OnStream here(context_, context_.backend().stream());
    plans_.clear();
  });
}

std::vector<Tensor> CompiledModel::in_order(const NamedArrays& given) const {
  const auto names = [&] {
    return inputs().empty()
               ? "none"
               : listed(inputs(), [](const imported::Port& port) { return quote(port.name); });
  };
  for (const auto& [name, tensor] : given) {
    if (std::ranges::count(inputs(), name, &imported::Port::name) > 0) continue;
    throw InputError(
        fmt::format("the model has no input {}; its inputs are {}", quote(name), names()));
  }
  std::vector<Tensor> ordered;
  for (const imported::Port& port : inputs()) {
    const auto found = given.find(port.name);
    if (found == given.end() || !found->second) {
      throw InputError(
          fmt::format("the input {} is missing; give it as {}", quote(port.name), port.form()));
    }
    const Tensor& tensor = ordered.emplace_back(found->second);
    if (!fits(port, tensor)) {
      throw InputError(fmt::format("the input {} is {} {}, but must be {}", quote(port.name),
                                   name_of(tensor.dtype()), to_string(tensor.shape()),
                                   port.form()));
    }
    if (!tensor.is_contiguous()) {
      throw InputError(fmt::format("the input {} must be contiguous", quote(port.name)));
    }
  }
  return ordered;
}

const CompiledModel::Plan& CompiledModel::plan_for(const std::vector<Tensor>& inputs) {
  const auto known =
      std::ranges::find_if(plans_, [&](const Plan& plan) { return plan.takes(inputs); });
  if (known != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, known);
    return plans_.front();
  }
  if (plans_.size() == most_plans) plans_.pop_back();
  try {
    plans_.emplace_front(*this, inputs);
  } catch (const MemoryError&) {
    if (plans_.empty()) throw;
    plans_.clear();
    plans_.emplace_front(*this, inputs);
  }
  ++plans_made_;
  return plans_.front();
}

std::vector<Tensor> CompiledModel::run(const NamedArrays& inputs) {
  std::vector<Tensor> ordered = in_order(inputs);
  const std::scoped_lock lock(mutex_);
  const OnStream here(context_, context_.backend().stream());
  ordered.insert(ordered.end(), state_.begin(), state_.end());
  std::vector<Tensor> results = plan_for(ordered).run();
  state_.assign(results.begin() + std::ssize(outputs_), results.end());
  results.resize(outputs_.size());
  return results;
}

void CompiledModel::reset_state() {
  const std::scoped_lock lock(mutex_);
  state_.clear();
}

std::string describe_ops() {
  return table_of(imported::rule_families());
}

}  // namespace vicinal
