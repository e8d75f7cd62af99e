#include "vicinal/program/program.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/program/memory_plan.hpp"
#include "vicinal/program/passes.hpp"

namespace vicinal {
namespace {

/// Where each value and each node's workspace lies in the arena.
class Placement {
 public:
  Placement(const std::vector<Node>& nodes, const std::vector<Value>& outputs, Index values)
      : buffer_of_(values, no_buffer) {
    const Index end = std::ssize(nodes);
    std::vector<Index> last_read(values);
    for (Index step = 0; step < end; ++step) {
      for (const Value value : nodes[step].reads()) last_read[value.id()] = step;
    }
    for (const Value output : outputs) last_read[output.id()] = end;

    for (Index step = 0; step < end; ++step) {
      const Node& node = nodes[step];
      workspace_of_.push_back(add_buffer(node.op.workspace_bytes, step));
      for (const Value output : node.outputs) {
        const bool overwrites = output == node.outputs.front() && can_overwrite(node, step);
        const Index buffer = overwrites ? buffer_of_[node.inputs.front().id()]
                                        : add_buffer(output.info().layout.bytes(), step);
        buffer_of_[output.id()] = buffer;
        buffers_[buffer].last = std::max(step, last_read[output.id()]);
      }
    }
    plan_ = plan_memory(buffers_);
  }

  Index bytes() const { return plan_.bytes; }

  Storage workspace(const Storage& arena, Index step) const {
    return part_of(arena, workspace_of_[step]);
  }

  Tensor tensor(const Storage& arena, Value value) const {
    if (!value) return {};
    const Index buffer = buffer_of_[value.id()];
    if (buffer == no_buffer) return value.info().tensor;
    return {part_of(arena, buffer), value.info().layout};
  }

 private:
  static constexpr Index no_buffer = -1;

  Index add_buffer(Index bytes, Index step) {
    buffers_.push_back({.bytes = bytes, .first = step, .last = step});
    return std::ssize(buffers_) - 1;
  }

  bool can_overwrite(const Node& node, Index step) const {
    if (!node.op.in_place) return false;
    const Value input = node.inputs.front();
    const Index buffer = buffer_of_[input.id()];
    return buffer != no_buffer && buffers_[buffer].last == step &&
           input.info().layout == node.outputs.front().info().layout;
  }

  Storage part_of(const Storage& arena, Index buffer) const {
    Storage part = arena.from(plan_.offsets[buffer]);
    part.bytes = buffers_[buffer].bytes;
    return part;
  }

  std::vector<Lifetime> buffers_;
  std::vector<Index> buffer_of_;
  std::vector<Index> workspace_of_;
  MemoryPlan plan_;
};

std::string describe(const Node& node) {
  std::string name = node.op.name;
  if (node.finish.bias) name += " + bias";
  if (node.finish.relu) name += " + relu";
  if (node.finish.gate) name += " + gate";
  if (node.finish.dropout.rate > 0) name += " + dropout";
  return node.outputs.empty() ? name : name + " " + to_string(node.outputs.front().shape());
}

Index width_of(const Node& node) {
  if (node.outputs.empty() || node.outputs.front().shape().empty()) return 0;
  return node.outputs.front().shape().back();
}

/// The op's own, and the reading of a gate that was fused into it.
Cost cost_of(const Node& node) {
  Cost cost = node.op.cost;
  if (const Value gate = node.finish.gate) {
    cost.bytes += gate.rows() * gate.columns() * size_of(gate.dtype());
  }
  return cost;
}

}  // namespace

Program::Program(const OpGraph& graph, const std::vector<Value>& outputs, const Storage& spare)
    : context_(&graph.context()) {
  for (const Value output : outputs) {
    if (&output.graph() != &graph || output.info().factor) {
      throw InputError("a program's outputs must be dense values of its own op graph");
    }
  }
  Context& context = graph.context();
  std::vector<Node> nodes = needed_nodes(graph, outputs);
  fuse_epilogues(nodes, outputs);
  const Placement placement(nodes, outputs, graph.value_count());
  const bool borrows =
      spare.data && spare.device == context.device() && spare.bytes >= placement.bytes();
  arena_ = borrows ? spare : context.allocate(placement.bytes());

  const auto tensor = [&](Value value) { return placement.tensor(arena_, value); };
  const auto tensors = [&](const std::vector<Value>& values) {
    std::vector<Tensor> all(values.size());
    std::ranges::transform(values, all.begin(), tensor);
    return all;
  };
  for (const Node& node : nodes) {
    const Finish& finish = node.finish;
    Work work = node.op.plan({.inputs = tensors(node.inputs),
                              .outputs = tensors(node.outputs),
                              .epilogue = {tensor(finish.bias).matrix(), finish.relu,
                                           tensor(finish.gate).view(), finish.dropout},
                              .workspace = placement.workspace(arena_, std::ssize(steps_))});
    steps_.push_back(
        {describe(node), cost_of(node), std::move(work), node.op.communicates, width_of(node)});
    for (const Value value : node.reads()) {
      if (value.info().tensor) inputs_.push_back(value.info().tensor);
    }
  }
  results_ = tensors(outputs);
  if (!is_traced(context)) record();
}

void Program::record() const {
  std::vector<Work> stretches;
  for (auto step = steps_.begin(); step != steps_.end();) {
    std::vector<Work> works;
    for (; step != steps_.end() && !step->communicates; ++step) works.push_back(step->work);
    const Work all = [works] {
      for (const Work& work : works) work();
    };
    stretches.push_back(works.empty() ? step++->work : context_->record(all));
  }
  stretches_ = std::move(stretches);
}

void Program::run() const {
  if (is_traced(*context_)) {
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
