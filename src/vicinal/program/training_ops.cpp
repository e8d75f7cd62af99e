// The loss, the score, the sum of the ranks' gradients, and the optimiser.
#include <utility>

#include "vicinal/ops/loss/loss.hpp"
#include "vicinal/ops/pointwise/pointwise.hpp"
#include "vicinal/program/operations.hpp"
#include "vicinal/program/shapes.hpp"

namespace vicinal {
namespace {

std::vector<Value> scoring_inputs(std::string_view op, Value scores, const Targets& targets,
                                  bool by_class) {
  require_shape(op, "matrix of scores", scores, {scores.rows(), scores.columns()},
                by_class && scores.dtype() == DType::bfloat16 ? DType::bfloat16 : DType::float32);
  require_shape(op, "labels", targets.labels, by_class ? Shape{scores.rows()} : scores.shape(),
                by_class ? DType::int32 : DType::float32);
  require_shape(op, "split", targets.split, {scores.rows()}, dtype_of<Part>());
  return {scores, targets.labels, targets.split};
}

float scale_of_mean(std::string_view op, Index terms) {
  if (terms < 1) throw InputError(fmt::format("{}: there must be a row to train on", op));
  return 1 / static_cast<float>(terms);
}

/// The node gives the gradient, and each row's loss.
Loss add_loss(Node node, Value weights, float scale) {
  const Value scores = node.inputs.front();
  const std::vector<Value> outputs = scores.graph().add(
      std::move(node),
      {layout_like(scores), Layout::contiguous(DType::float32, {scores.rows(), 1})});
  return {.mean = column_sum(outputs[1], weights, scale),
          .gradient = weights ? multiply(outputs[0], weights) : outputs[0]};
}

LossScale* loss_scale_in(const Operands& at, std::size_t input) {
  return reinterpret_cast<LossScale*>(at.optional_input(input).data);
}

void require_loss_scale(std::string_view op, Value loss_scale) {
  require_shape(op, "loss scale", loss_scale, {1, sizeof(LossScale) / sizeof(float)});
}

void require_input(std::string_view op, Value value) {
  if (value.info().tensor) return;
  throw InputError(fmt::format("{}: only an input of the program can be changed in place", op));
}

}  // namespace

Loss cross_entropy(Value scores, const Targets& targets, Index training_rows) {
  const float scale = scale_of_mean("cross-entropy", training_rows);
  Op op{.name = "cross-entropy", .cost = elementwise_cost(scores, 4, 2), .in_place = true};
  op.plan = [&context = scores.graph().context(), scale](const Operands& at) {
    const CrossEntropy loss{.scores = at.input(0),
                            .labels = at.inputs[1].data<std::int32_t>(),
                            .split = at.inputs[2].data<Part>(),
                            .scale = scale,
                            .losses = at.outputs[1].data<float>(),
                            .gradient = at.output()};
    return [&context, loss] { run(context, loss); };
  };
  return add_loss({std::move(op), scoring_inputs("cross-entropy", scores, targets, true)},
                  targets.weights, scale);
}

Loss value_loss(Penalty penalty, Value scores, const Targets& targets, Index training_rows) {
  const char* name = penalty == Penalty::squared ? "squared error" : "binary cross-entropy";
  const float scale = scale_of_mean(name, training_rows * scores.columns());
  Op op{.name = name, .cost = elementwise_cost(scores, 6, 3), .in_place = true};
  op.plan = [&context = scores.graph().context(), penalty, scale](const Operands& at) {
    const ValueLoss loss{.penalty = penalty,
                         .scores = at.inputs[0].matrix(),
                         .labels = at.inputs[1].matrix(),
                         .split = at.inputs[2].data<Part>(),
                         .scale = scale,
                         .losses = at.outputs[1].data<float>(),
                         .gradient = at.outputs[0].matrix()};
    return [&context, loss] { run(context, loss); };
  };
  return add_loss({std::move(op), scoring_inputs(name, scores, targets, false)}, targets.weights,
                  scale);
}

Value tally(Measure measure, Value scores, const Targets& targets, Value units) {
  require_shape("tally", "row of units", units, {1, scores.columns()});
  Node node{{.name = "tally", .cost = elementwise_cost(scores, 3, 2)},
            scoring_inputs("tally", scores, targets, false)};
  node.inputs.push_back(units);
  node.op.plan = [&context = scores.graph().context(), measure](const Operands& at) {
    const Tally rows{.measure = measure,
                     .scores = at.inputs[0].matrix(),
                     .labels = at.inputs[1].matrix(),
                     .split = at.inputs[2].data<Part>(),
                     .units = at.inputs[3].data<float>(),
                     .output = at.outputs[0].matrix()};
    return [&context, rows] { run(context, rows); };
  };
  return column_sum(scores.graph().add(std::move(node), scores.rows(), part_count));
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
      .add({std::move(op), scoring_inputs("count correct", scores, targets, true)},
           {Layout::contiguous(DType::int64, {part_count})})
      .front();
}

std::vector<Value> all_reduce(const SharedCommunicator& communicator,
                              const std::vector<Value>& values) {
  if (communicator->size() == 1 || values.empty()) return values;
  std::vector<Layout> layouts;
  Index total = 0;
  for (const Value value : values) {
    require_shape("all-reduce", "input", value, {value.rows(), value.columns()});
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
  if (values.size() == 1) {
    op.gradient = [communicator](const Node&, int, Value gradient) {
      return all_reduce(communicator, {gradient}).front();
    };
  }
  return values.front().graph().add({std::move(op), values}, layouts);
}

void increment(Value counter, Value loss_scale, const std::vector<Value>& gradients) {
  require_input("increment", counter);
  require_shape("increment", "counter", counter, {1}, DType::int64);
  OpGraph& graph = counter.graph();
  Node node{{.name = "increment", .has_effect = true}, {counter}};
  if (loss_scale) {
    require_loss_scale("increment", loss_scale);
    // One value that is not finite spoils the sum of all.
    Value total;
    for (const Value gradient : gradients) {
      const Value sum = row_sum(column_sum(gradient));
      total = total ? add(total, sum) : sum;
    }
    node.inputs.insert(node.inputs.end(), {loss_scale, total});
  }
  node.op.plan = [&context = graph.context()](const Operands& at) {
    const Increment step{at.inputs[0].data<Index>(), loss_scale_in(at, 1),
                         at.optional_input(2).words().data};
    return [&context, step] { run(context, step); };
  };
  graph.add(std::move(node), {});
}

AdamMoments adam_update(Value parameter, Value gradient, Value step, const AdamOptions& options,
                        Value loss_scale) {
  require_input("adam", parameter);
  require_shape("adam", "parameter", parameter, {parameter.rows(), parameter.columns()});
  require_shape("adam", "gradient", gradient, parameter.shape());
  require_shape("adam", "step", step, {1}, DType::int64);
  OpGraph& graph = parameter.graph();
  Context& context = graph.context();
  AdamMoments moments{context.zeros(DType::float32, parameter.shape()),
                      context.zeros(DType::float32, parameter.shape())};
  Node node{{.name = "adam", .cost = elementwise_cost(parameter, 12, 7), .has_effect = true},
            {step, gradient, parameter, graph.input(moments.mean), graph.input(moments.variance)}};
  if (loss_scale) {
    require_loss_scale("adam", loss_scale);
    node.inputs.push_back(loss_scale);
  }
  node.op.plan = [&context, options](const Operands& at) {
    const AdamUpdate update{.options = options,
                            .step = at.inputs[0].data<Index>(),
                            .gradient = at.inputs[1].matrix(),
                            .parameter = at.inputs[2].matrix(),
                            .mean = at.inputs[3].matrix(),
                            .variance = at.inputs[4].matrix(),
                            .scale = loss_scale_in(at, 5)};
    return [&context, update] { run(context, update); };
  };
  graph.add(std::move(node), {});
  return moments;
}

void blend(Value average, Value value, float kept, float added) {
  require_input("blend", average);
  require_floats("blend", "value", value, average.shape());
  Op op{.name = "blend", .cost = elementwise_cost(average, 3, 3), .has_effect = true};
  op.plan = [&context = average.graph().context(), kept, added](const Operands& at) {
    const Pointwise sum{
        at.input(0), at.input(1), at.input(0), {}, {Formula::Kind::sum, kept, added}};
    return [&context, sum] { run(context, sum); };
  };
  average.graph().add({std::move(op), {average, value}}, {});
}

}  // namespace vicinal
