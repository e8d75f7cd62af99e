// The loss, the score, the sum of the ranks' gradients, and the optimiser.
#include <utility>

#include "vicinal/ops/loss/loss.hpp"
#include "vicinal/program/operations.hpp"
#include "vicinal/program/shapes.hpp"

namespace vicinal {
namespace {

std::vector<Value> scoring_inputs(std::string_view op, Value scores, const Targets& targets) {
  require_matrix(op, "scores", scores);
  require_shape(op, "labels", targets.labels, {scores.rows()}, DType::int32);
  require_shape(op, "split", targets.split, {scores.rows()}, dtype_of<Part>());
  return {scores, targets.labels, targets.split};
}

void require_input(std::string_view op, Value value) {
  if (value.info().tensor) return;
  throw InputError(fmt::format("{}: only an input of the program can be changed in place", op));
}

}  // namespace

Loss cross_entropy(Value scores, const Targets& targets, Index training_rows) {
  if (training_rows < 1) throw InputError("cross-entropy: there must be a row to train on");
  OpGraph& graph = scores.graph();
  const float scale = 1 / static_cast<float>(training_rows);
  Op op{.name = "cross-entropy", .cost = elementwise_cost(scores, 4, 2), .in_place = true};
  op.plan = [&context = graph.context(), scale](const Operands& at) {
    const CrossEntropy loss{.scores = at.input(0),
                            .labels = at.inputs[1].data<std::int32_t>(),
                            .split = at.inputs[2].data<Part>(),
                            .scale = scale,
                            .losses = at.outputs[1].data<float>(),
                            .gradient = at.output()};
    return [&context, loss] { run(context, loss); };
  };
  const std::vector<Value> outputs =
      graph.add({std::move(op), scoring_inputs("cross-entropy", scores, targets)},
                {Layout::padded(DType::float32, scores.shape()),
                 Layout::contiguous(DType::float32, {scores.rows(), 1})});
  return {.mean = column_sum(outputs[1], scale), .gradient = outputs[0]};
}

Value count_correct(Value scores, const Targets& targets) {
  OpGraph& graph = scores.graph();
  Op op{.name = "count correct", .cost = elementwise_cost(scores, 1, 1)};
  op.plan = [&context = graph.context()](const Operands& at) {
    const CountCorrect count{.scores = at.input(0),
                             .labels = at.inputs[1].data<std::int32_t>(),
                             .split = at.inputs[2].data<Part>(),
                             .counts = at.outputs[0].data<Index>()};
    return [&context, count] { run(context, count); };
  };
  return graph
      .add({std::move(op), scoring_inputs("count correct", scores, targets)},
           {Layout::contiguous(DType::int64, {part_count})})
      .front();
}

std::vector<Value> all_reduce(const SharedCommunicator& communicator,
                              const std::vector<Value>& values) {
  if (communicator->size() == 1 || values.empty()) return values;
  std::vector<Layout> layouts;
  Index total = 0;
  for (const Value value : values) {
    require_matrix("all-reduce", "input", value);
    layouts.push_back(Layout::padded(DType::float32, value.shape()));
    total += value.rows() * value.columns();
  }
  constexpr Index element = sizeof(float);
  Op op{.name = "all-reduce",
        .cost = {.flops = total, .bytes = 2 * total * element},
        .workspace_bytes = total * element,
        .communicates = true};
  op.plan = [communicator, total](const Operands& at) {
    const Tensor packed(at.workspace, Layout::contiguous(DType::float32, {total}));
    std::vector<Tensor> parts;
    for (Index first = 0; const Tensor& input : at.inputs) {
      parts.push_back(packed.slice(0, first, input.size()).reshape(input.shape()));
      first += input.size();
    }
    return [communicator, at, packed, parts] {
      Context& context = communicator->context();
      for (std::size_t i = 0; i < parts.size(); ++i) context.queue_copy(parts[i], at.inputs[i]);
      communicator->all_reduce(packed);
      for (std::size_t i = 0; i < parts.size(); ++i) context.queue_copy(at.outputs[i], parts[i]);
    };
  };
  return values.front().graph().add({std::move(op), values}, layouts);
}

void increment(Value counter) {
  require_input("increment", counter);
  require_shape("increment", "counter", counter, {1}, DType::int64);
  OpGraph& graph = counter.graph();
  Op op{.name = "increment", .has_effect = true};
  op.plan = [&context = graph.context()](const Operands& at) {
    return [&context, step = Increment{at.inputs[0].data<Index>()}] { run(context, step); };
  };
  graph.add({std::move(op), {counter}}, {});
}

void adam_update(Value parameter, Value gradient, Value step, const AdamOptions& options) {
  require_input("adam", parameter);
  require_matrix("adam", "parameter", parameter);
  require_shape("adam", "gradient", gradient, parameter.shape());
  require_shape("adam", "step", step, {1}, DType::int64);
  OpGraph& graph = parameter.graph();
  Context& context = graph.context();
  Op op{.name = "adam", .cost = elementwise_cost(parameter, 12, 7), .has_effect = true};
  op.plan = [&context, options](const Operands& at) {
    const AdamUpdate update{.options = options,
                            .step = at.inputs[0].data<Index>(),
                            .gradient = at.input(1),
                            .parameter = at.input(2),
                            .mean = at.input(3),
                            .variance = at.input(4)};
    return [&context, update] { run(context, update); };
  };
  const auto moment = [&] { return graph.input(context.zeros(DType::float32, parameter.shape())); };
  graph.add({std::move(op), {step, gradient, parameter, moment(), moment()}}, {});
}

}  // namespace vicinal
