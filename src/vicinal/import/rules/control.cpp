// A branch is chosen, and a loop unrolled, when the plan is made.
#include <algorithm>
#include <limits>

#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

const Network& graph_in(const Call& call, const char* name) {
  const Attribute& attribute = call.attribute(name);
  require(attribute.graph != nullptr, "its {} is no graph", name);
  return *attribute.graph;
}

Arrays branch(const Call& call) {
  return call.run_subgraph(graph_in(call, call.integer(0) != 0 ? "then_branch" : "else_branch"),
                           {});
}

/// One result of every turn, along a new axis. Without turns, the body must state its form.
Array stacked(const Network& body, const std::vector<Arrays>& turns, Index result, Index axis) {
  const auto with_turns = [axis](Shape shape, Index count) {
    shape.insert(shape.begin() + axis_in(axis, std::ssize(shape) + 1), count);
    return shape;
  };
  if (turns.empty()) {
    const Port& port = body.outputs[result];
    require(port.dtype.has_value(), "it makes no turn, and its body states no type for an output");
    Shape shape;
    for (const Extent& extent : port.shape.value_or(std::vector<Extent>())) {
      shape.push_back(extent.size.value_or(0));
    }
    return filled(port.dtype.value_or(DType::float32), with_turns(shape, 0), 0);
  }
  Arrays parts;
  for (const Arrays& turn : turns) {
    parts.push_back(turn[result].reshape(with_turns(turn[result].shape(), 1)));
  }
  return concatenate(parts, axis_in(axis, parts.front().rank()));
}

/// The inputs or results from `first` on that go from turn to turn.
Arrays carried(const Call& call, const std::vector<Arrays>& turns, Index first_input,
               Index first_result, Index count) {
  Arrays values;
  for (Index i = 0; i < count; ++i) {
    values.push_back(turns.empty() ? call[first_input + i].make_cheap()
                                   : turns.back()[first_result + i]);
  }
  return values;
}

Arrays loop_layer(const Call& call) {
  const Network& body = graph_in(call, "body");
  const Index states = std::max<Index>(std::ssize(call.inputs) - 2, 0);
  require(std::ssize(body.outputs) > states, "its body gives too few outputs");
  Index count = call.has(0) ? call.integer(0) : std::numeric_limits<Index>::max();
  if (call.has(1) && call.integer(1) == 0) count = 0;
  // Exporters leave out the first condition, and still mean the body's to count.
  const std::vector<Arrays> turns = unroll(count, 0, [&](const std::vector<Arrays>& before) {
    Arrays inputs = carried(call, before, 2, 1, states);
    inputs.insert(inputs.begin(), {filled(DType::int64, {}, static_cast<double>(before.size())),
                                   filled(DType::boolean, {}, 1)});
    return call.run_subgraph(body, inputs);
  });
  Arrays outputs = carried(call, turns, 2, 1, states);
  for (Index i = 1 + states; i < std::ssize(body.outputs); ++i) {
    outputs.push_back(stacked(body, turns, i, 0));
  }
  return outputs;
}

Arrays scan_layer(const Call& call) {
  require(call.opset > 8, "Vicinal lacks its form of opset 8");
  const Network& body = graph_in(call, "body");
  const Index scanned = call.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(call.inputs), "its num_scan_inputs is out of range");
  const Index states = std::ssize(call.inputs) - scanned;
  const Index joins = std::ssize(body.outputs) - states;
  require(joins >= 0, "its body gives too few outputs");
  const auto list = [&](const char* name, Index size) {
    const Axes values = call.integers(name, Axes(size));
    require(std::ssize(values) == size, "its {} must have {} entries", name, size);
    return values;
  };
  Axes axes = list("scan_input_axes", scanned);
  const Axes is_backward = list("scan_input_directions", scanned);
  Index count = 0;
  for (Index i = 0; i < scanned; ++i) {
    const Array& x = call[states + i].make_cheap();
    axes[i] = axis_in(axes[i], x.rank());
    require(i == 0 || count == x.shape()[axes[i]], "its scanned inputs differ in length");
    count = x.shape()[axes[i]];
  }
  const std::vector<Arrays> turns = unroll(count, {}, [&](const std::vector<Arrays>& before) {
    Arrays inputs = carried(call, before, 0, 0, states);
    for (Index i = 0, turn = std::ssize(before); i < scanned; ++i) {
      const Array& x = call[states + i];
      Shape shape = x.shape();
      shape.erase(shape.begin() + axes[i]);
      inputs.push_back(
          slice(x, axes[i], is_backward[i] != 0 ? count - 1 - turn : turn, 1).reshape(shape));
    }
    return call.run_subgraph(body, inputs);
  });
  Arrays outputs = carried(call, turns, 0, 0, states);
  for (Index i = 0; i < joins; ++i) {
    std::vector<Arrays> ordered = turns;
    if (list("scan_output_directions", joins)[i] != 0) std::ranges::reverse(ordered);
    outputs.push_back(stacked(body, ordered, states + i, list("scan_output_axes", joins)[i]));
  }
  return outputs;
}

}  // namespace

std::vector<Arrays> unroll(Index count, std::optional<Index> condition,
                           const std::function<Arrays(const std::vector<Arrays>&)>& next) {
  std::vector<Arrays> turns;
  while (std::ssize(turns) < count) {
    require(std::ssize(turns) < most_turns, "Vicinal lacks loops of over {} turns", most_turns);
    turns.push_back(next(turns));
    for (const Array& result : turns.back()) result.store();
    if (condition && integers_of(turns.back()[*condition].reshape({})).front() == 0) break;
  }
  return turns;
}

Rules control_rules() {
  return {{"If", {"then_branch else_branch", branch}},
          {"Loop", {"body", loop_layer}},
          {"Scan",
           {"body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
            "scan_output_directions",
            scan_layer}}};
}

}  // namespace vicinal::imported
