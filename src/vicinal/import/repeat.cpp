#include "vicinal/import/repeat.hpp"

#include <algorithm>

namespace vicinal::imported {
namespace {

/// The ops between the cursor and the result, as a function of their own.
struct LoopBody {
  ir::Function function{{.pads_rows = false}};
  Value cursor;
  Value result;
  std::vector<Value> outer;   ///< what they read beside the cursor
  std::vector<Value> inputs;  ///< the same in this function
  Cost cost;
  Index bytes = 0;  ///< enough for their arena

  LoopBody(Value outer_cursor, Value outer_result) : cursor(function.input(outer_cursor.type())) {
    std::map<Index, Value> inner{{outer_cursor.id(), cursor}};
    const auto is_inner = [&](Value value) { return inner.contains(value.id()); };
    for (const ir::Node* node : nodes_behind(std::vector{outer_result})) {
      if (std::ranges::none_of(node->inputs, is_inner)) continue;
      std::vector<Value> read;
      read.reserve(node->inputs.size());
      for (const Value value : node->inputs) {
        read.push_back(is_inner(value) ? inner[value.id()] : input_for(value));
      }
      const Value made = node->outputs.front();
      inner[made.id()] = function.add({node->primitive, read}, {made.type()}).front();
      count(dynamic_cast<const Opaque&>(*node->primitive).op, made);
    }
    result = inner.at(outer_result.id());
  }

 private:
  Value input_for(Value value) {
    const auto place = static_cast<std::size_t>(std::ranges::find(outer, value) - outer.begin());
    if (place < outer.size()) return inputs[place];
    outer.push_back(value);
    return inputs.emplace_back(function.input(value.type()));
  }

  void count(const Op& op, Value made) {
    constexpr Index most_padding = 1024;
    if (op.cost.flops > cost.flops) cost.arithmetic = op.cost.arithmetic;
    cost.flops += op.cost.flops;
    cost.reread_bytes += op.cost.bytes + op.cost.reread_bytes;
    bytes += Layout::contiguous(made.dtype(), made.type().array).bytes() + op.workspace_bytes +
             2 * most_padding;
  }
};

}  // namespace

Value repeat(Stage& stage, const std::string& name, Value result, const Rounds& rounds) {
  Context& context = stage.context();
  const auto body = std::make_shared<const LoopBody>(rounds.cursor, result);
  const Index count = rounds.cursors.rows();
  const Index width = rounds.cursors.columns();
  const Index size = rounds.starts.back();
  const Tensor cursors = context.to_device(rounds.cursors.reshape({count * width}));
  Op op{.name = name,
        .cost = {body->cost.flops * count, size * size_of(result.dtype()), body->cost.arithmetic,
                 body->cost.reread_bytes * count},
        .workspace_bytes = body->bytes};
  op.plan = [&context, body, cursors, width, starts = rounds.starts](const Operands& at) -> Work {
    Bindings bindings(context);
    const Tensor cursor = context.zeros(DType::int64, {width});
    bindings.bind(body->cursor, cursor);
    for (std::size_t i = 0; i < at.inputs.size(); ++i) bindings.bind(body->inputs[i], at.inputs[i]);
    const Executable once(ir::Program({body->result}), bindings,
                          {.spare = at.workspace, .captures = false});
    const Tensor made = once.result(0).reshape({once.result(0).size()});
    std::vector<std::array<Tensor, 3>> parts;
    for (Index round = 0; round + 1 < std::ssize(starts); ++round) {
      const Index length = starts[round + 1] - starts[round];
      parts.push_back({cursors.slice(0, round * width, width), made.slice(0, 0, length),
                       at.outputs.front().slice(0, starts[round], length)});
    }
    return [&context, once, cursor, parts = std::move(parts)] {
      for (const auto& [position, from, to] : parts) {
        context.queue_copy(cursor, position);
        for (const Executable::Step& step : once.steps()) step.work();
        context.queue_copy(to, from);
      }
    };
  };
  return stage.add(std::move(op), body->outer, result.dtype(), {size});
}

}  // namespace vicinal::imported
