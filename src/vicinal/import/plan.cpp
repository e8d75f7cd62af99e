#include "vicinal/import/plan.hpp"

#include <algorithm>
#include <cstring>

#include "vicinal/import/rules.hpp"
#include "vicinal/kernels/topology/fingerprint.hpp"

namespace vicinal::imported {
namespace {

bool are_equal(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.size() == b.size() &&
         std::memcmp(a.storage().data.get(), b.storage().data.get(),
                     a.size() * size_of(a.dtype())) == 0;
}

}  // namespace

std::uint64_t Request::fingerprint(Index input) const {
  const Tensor& values = inputs_.at(input);
  if (!fingerprints_.contains(input)) {
    fingerprints_[input] =
        vicinal::fingerprint(values.device().is_gpu() ? *context_ : *host_, values);
  }
  return fingerprints_[input];
}

Plan::Plan(Context& context, const ModelFile& model, const Request& request,
           const PlanOptions& options)
    : context_(&context),
      staging_(options.staging),
      shown_(model.network.outputs.size() - model.variables.size()),
      faults_(context) {
  const SharedWeights::Planning planning(*options.stage.weights);
  Stage stage(context, options.stage);
  Arrays arrays(model.network.inputs.size());
  for (const Tensor& given : request.inputs()) {
    const Index number = std::ssize(inputs_);
    const Tensor& held = inputs_.emplace_back(context.empty(
        input_layouts_.emplace_back(Layout::contiguous(given.dtype(), given.shape()))));
    arrays[number] = cast({Buffer{{}, &stage, stage.input(number, held)}, held.shape()},
                          model.network.inputs[number].dtype.value_or(given.dtype()));
  }
  upload(request);

  std::vector<Value> results;
  Array run_number;
  const auto count_runs = [&] {
    if (!run_number) {
      run_number_ = context.empty(request.number().layout());
      context.copy(run_number_, request.number());
      run_number = {Buffer{{}, &stage, stage.changing(run_number_)}, {}};
    }
    return run_number;
  };
  for (const Array& output : lower(model, *options.schedules, arrays, count_runs)) {
    const bool widens =
        options.widens_bfloat16 && output.dtype() == DType::bfloat16 && results.size() < shown_;
    const Buffer buffer = (widens ? widened(output) : output).buffer();
    results.push_back(buffer.constant ? stage.constant(buffer.constant) : buffer.value);
    output_shapes_.push_back(output.shape());
  }
  auto [program, guards, settled] = stage.finish(results);
  program_ = std::make_unique<Executable>(std::move(program));
  guards_ = std::move(guards);
  faults_ = stage.faults();
  for (const Index input : settled) {
    settled_[input] = request.fingerprint(input);
    inputs_[input] = {};
  }
}

bool Plan::has_shapes_of(const Request& request) const {
  return std::ranges::equal(request.inputs(), input_layouts_,
                            [](const Tensor& given, const Layout& own) {
                              return given.dtype() == own.dtype && given.shape() == own.shape;
                            });
}

bool Plan::takes(const Request& request) const {
  const auto is_same = [&](const auto& input) {
    return request.fingerprint(input.first) == input.second;
  };
  const auto is_refuted = [&](const Guard& guard) {
    const auto found = request.found().find(guard.number);
    return found != request.found().end() && !are_equal(found->second, guard.expected);
  };
  if (!has_shapes_of(request) || !std::ranges::all_of(settled_, is_same) ||
      std::ranges::any_of(guards_, is_refuted)) {
    return false;
  }
  upload(request);
  return std::ranges::none_of(guards_, [&](const Guard& guard) {
    guard.program.run();
    faults_.throw_any();
    request.found()[guard.number] = context_->download(guard.program.result(0));
    return is_refuted(guard);
  });
}

void Plan::upload(const Request& request) const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i]) staging_->queue_copy(inputs_[i], request.inputs()[i]);
  }
  if (run_number_) context_->queue_copy(run_number_, request.number());
}

Tensor Plan::result(std::size_t output) const {
  return program_->result(static_cast<Index>(output)).reshape(output_shapes_[output]);
}

std::vector<Tensor> Plan::run(const OutputMaker& make, std::vector<Tensor>& variables) {
  ++runs_;
  program_->run();
  std::vector<Tensor> outputs;
  outputs.reserve(shown_);
  for (std::size_t i = 0; i < shown_; ++i) {
    outputs.push_back(make(result(i).layout()));
    staging_->queue_copy(outputs.back(), result(i));
  }
  faults_.throw_any();

  std::vector<Tensor> next = variables;
  next.resize(output_shapes_.size() - shown_);
  for (std::size_t i = shown_; Tensor& variable : next) {
    const Layout layout = result(i++).layout();
    if (!variable || variable.layout() != layout) variable = context_->empty(layout);
  }
  variables = std::move(next);
  for (std::size_t i = shown_; const Tensor& variable : variables) {
    context_->queue_copy(variable, result(i++));
  }
  return outputs;
}

}  // namespace vicinal::imported
