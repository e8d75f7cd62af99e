#include "vicinal/runtime/executable.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/segments.hpp"
#include "vicinal/runtime/arrangement.hpp"
#include "vicinal/runtime/hazards.hpp"
#include "vicinal/runtime/lower.hpp"

namespace vicinal {
namespace {

/// One part in so many of a GPU's memory may go to letting more steps overlap.
constexpr Index slack_share = 512;

Storage part_of(const Storage& arena, ir::Placement::Span span) {
  Storage part = arena.from(span.offset);
  part.bytes = span.bytes;
  return part;
}

Tensor viewed_as(const Tensor& stored, ir::Value value, const ir::RowCounts& counts) {
  if (!is_view(value)) return stored;
  const Tensor whole = viewed_as(stored, value.producer().inputs.front(), counts);
  if (ir::made_by<ir::MoveRows>(value) != nullptr) return whole.slice(0, 0, counts[value.rows()]);
  const bool is_alike = whole.rank() == 2 && whole.columns() == value.width();
  return is_alike ? whole : whole.reshape(counts.layout_of(value).shape);
}

/// A twentieth is left for what is planned later.
std::optional<Index> room_for(const Bindings& bindings, const ExecutableOptions& options) {
  if (!options.recomputes) return std::nullopt;
  const Index available =
      bindings.context().available_bytes(bindings.communicator()->layout().sharers);
  return std::max(available - available / 20, options.spare.bytes);
}

Footprint footprint_of(const ir::Step& step, const Operands& operands,
                       const std::vector<Tensor>& reads, const Bindings& bindings) {
  Footprint footprint;
  footprint.read(bindings.step());
  for (const Tensor& read : reads) {
    footprint.read(read);
    if (step.primitive->has_effect()) footprint.write(read.storage());
  }
  for (const ir::Value input : step.inputs) footprint.occupy(bindings.factor(input).get());
  for (const Tensor& output : operands.outputs) footprint.write(output.storage());
  footprint.write(operands.workspace);
  return footprint;
}

/// The step's epilogue and loss.
void add_finish(Operands& operands, const ir::Step& step, const Bindings& bindings,
                const std::function<Tensor(ir::Value)>& tensor) {
  const ir::Stages& stages = step.epilogue;
  operands.epilogue = {tensor(stages.bias).matrix(), stages.relu, tensor(stages.gate).view(),
                       dropout_of(bindings, stages.dropout, step.outputs.front().rows()),
                       tensor(stages.scale).data<float>()};
  if (!step.loss) return;
  const std::vector<ir::Value>& read = step.loss->inputs;
  operands.loss = cross_entropy_of(
      *step.loss, {{operands.outputs[0], tensor(read[1]), tensor(read[2])}, operands.outputs});
}

std::string name_of(const ir::Step& step, const Op& op) {
  return op.name + step.epilogue.name() + (step.sums_columns() ? " + column sum" : "") +
         (step.loss ? " + cross-entropy" : "");
}

Cost cost_of(const ir::Step& step, const Op& op, const Bindings& bindings) {
  Cost cost = op.cost;
  if (const ir::Value gate = step.epilogue.gate) {
    cost.bytes += elementwise_cost(bindings, gate, 0, 1).bytes;
  }
  return cost;
}

/// Without footprints, each step waits for the one before it.
void order_by(const std::vector<Footprint>& footprints, std::vector<Executable::Step>& steps) {
  const std::vector<std::vector<Index>> after = dependencies(footprints);
  for (Index i = 1; i < std::ssize(steps); ++i) {
    steps[i].after = after.empty() ? std::vector{i - 1} : after[i];
  }
}

Storage arena_for(const ir::Placement& placement, Communicator& ranks, bool exchanges,
                  Storage spare) {
  if (exchanges && ranks.reads_only_shared()) {
    return ranks.shared(placement.bytes(), std::move(spare));
  }
  Context& context = ranks.context();
  if (spare.data && spare.device == context.device() && spare.bytes >= placement.bytes()) {
    return spare;
  }
  if (!placement.holds_values() && placement.bytes() == 0) return {};
  spare = {};  // which is freed first, if the caller gave it up
  return context.allocate(std::max<Index>(placement.bytes(), 1));
}

}  // namespace

Executable::Executable(const ir::Program& program, Bindings& bindings, ExecutableOptions options)
    : context_(&bindings.context()), captures_(options.captures) {
  const ir::NeededSteps needed(
      program, [&](ir::Value value) { return bindings.has(value); }, options.folds);
  if (!needed.once.empty()) {
    for (const ir::Value constant : needed.constants) {
      if (bindings.tensor(constant)) continue;
      bindings.write_to(constant, context_->empty(bindings.counts().layout_of(constant)));
    }
    Executable folding(*context_);
    folding.place(needed.once, {}, bindings, {});
    context_->synchronize();
    for (const ir::Value constant : needed.constants) {
      bindings.bind(constant, bindings.tensor(constant));
    }
  }
  place(needed.each_run, program.outputs(), bindings, std::move(options));
  if (captures_ && !is_traced(*context_)) record();
}

void Executable::place(const std::vector<const ir::Step*>& steps,
                       const std::vector<ir::Value>& results, Bindings& bindings,
                       ExecutableOptions options) {
  std::vector<Op> ops;
  ops.reserve(steps.size());
  for (const ir::Step* step : steps) ops.push_back(lower(*step, bindings));
  const ir::RowCounts& counts = bindings.counts();
  Storage& spare = options.spare;
  const Slack slack{options.overlaps ? context_->capacity_bytes(1) / slack_share : 0, spare.bytes};
  const Arrangement arranged(steps, ops, results, bindings, room_for(bindings, options), slack);
  const ir::Placement& placement = arranged.placement;
  recomputed_steps_ = std::ssize(arranged.order) - std::ssize(steps);
  arena_ = arena_for(placement, *bindings.communicator(), std::ranges::any_of(ops, &Op::exchanges),
                     std::move(spare));

  Index now = 0;
  const auto tensor = [&](ir::Value value) -> Tensor {
    if (!value || value.is_factor() || ir::made_by<ir::EdgeWeight>(value) != nullptr) return {};
    if (const Tensor whole = bindings.whole_of(value)) return held_.emplace_back(whole);
    const ir::Value stored = storage_of(value);
    if (const auto span = placement.place_of(stored, now)) {
      return viewed_as({part_of(arena_, *span), counts.layout_of(stored)}, value, counts);
    }
    if (!held_.emplace_back(bindings.tensor(stored))) {
      throw InputError("a program was bound without its input " + describe(stored));
    }
    return viewed_as(held_.back(), value, counts);
  };
  const auto tensors = [&](const std::vector<ir::Value>& values) {
    std::vector<Tensor> all(values.size());
    std::ranges::transform(values, all.begin(), tensor);
    return all;
  };
  std::vector<Footprint> footprints;
  for (; now < std::ssize(arranged.order); ++now) {
    const Index i = arranged.order[now];
    const ir::Step& step = *steps[i];
    Operands operands{.inputs = tensors(step.inputs),
                      .outputs = tensors(step.outputs),
                      .workspace = part_of(arena_, placement.workspace(now))};
    add_finish(operands, step, bindings, tensor);
    Step& added = steps_.emplace_back(Step{name_of(step, ops[i]), cost_of(step, ops[i], bindings),
                                           ops[i].plan(operands), ops[i].communicates});
    if (options.overlaps) {
      footprints.push_back(footprint_of(step, operands, tensors(step.reads()), bindings));
    }
    if (!step.primitive->has_effect()) {
      (added.name += ' ') += to_string(operands.outputs.front().shape());
      added.width = operands.outputs.front().columns();
    }
    if (!options.folds || !step.is_constant()) continue;
    const Span span(*context_, {added.name, added.cost});
    added.work();
  }
  order_by(footprints, steps_);
  results_ = tensors(results);
  held_.push_back(bindings.step());
  for (const ir::Step* step : steps) {
    held_.push_back(bindings.ids(step->outputs.front().rows()));
    if (!step->inputs.empty()) held_.push_back(bindings.ids(step->inputs.front().rows()));
  }
}

void Executable::record() const {
  std::vector<Work> stretches;
  for (auto step = steps_.begin(); step != steps_.end();) {
    const Index first = step - steps_.begin();
    std::vector<GraphNode> nodes;
    for (; step != steps_.end() && !step->communicates; ++step) {
      GraphNode& node = nodes.emplace_back(GraphNode{step->work});
      for (const Index earlier : step->after) {
        if (earlier >= first) node.after.push_back(earlier - first);
      }
    }
    stretches.push_back(nodes.empty() ? step++->work : context_->record(nodes));
  }
  stretches_ = std::move(stretches);
}

void Executable::run_as(std::string_view name, Index width) const {
  Cost cost = steps_.empty() ? Cost() : steps_.front().cost;
  for (const Step& step : steps_ | std::views::drop(1)) {
    cost.flops += step.cost.flops;
    cost.bytes += step.cost.bytes;
    cost.reread_bytes += step.cost.reread_bytes;
  }
  const Span span(*context_, {name, cost, width});
  run();
}

void Executable::run() const {
  if (!captures_ || is_traced(*context_)) {
    for (const Step& step : steps_) {
      const Span span(*context_, {step.name, step.cost});
      step.work();
    }
    return;
  }
  if (stretches_.empty()) record();
  for (const Work& stretch : stretches_) stretch();
}

}  // namespace vicinal
