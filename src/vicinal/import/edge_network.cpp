#include "vicinal/import/edge_network.hpp"

#include <algorithm>

#include "vicinal/import/algorithms.hpp"
#include "vicinal/import/edge_formula.hpp"
#include "vicinal/import/epilogue.hpp"

namespace vicinal::imported {
namespace {

/// The same elements in another number of rows.
Array with_first_axis(const Array& rows, const Shape& like) {
  const Shape rest = part_of(like, 1, std::ssize(like));
  return rows.reshape(joined({rows.size() / count_of(rest)}, rest));
}

/// `inputs` are some rows of the left factor; then of the right one, if it is a batch; and then of
/// the addend, if there is one.
Array product_of_rows(const Product& whole, const Arrays& inputs) {
  const bool is_batch = whole.left.rank() > 2;
  const Array y = product(with_first_axis(inputs[0], whole.left.shape()),
                          is_batch ? with_first_axis(inputs[1], whole.right.shape()) : whole.right);
  LinearEpilogue after = whole.epilogue;
  if (after.addend) after.addend = packed(inputs.back(), after.addend->form.dtype).memory;
  return after.applied_to(
      after.scale == 1 ? y : map(y, [scale = after.scale](Expr sum) { return sum * scale; }));
}

Array fold_of_rows(const Fold& whole, const Array& items) {
  Kernel kernel;
  const Expr item = kernel.counter(Code::item, items.size());
  const Shape shape{items.size() * (whole.loop.is_written ? whole.loop.steps : 1)};
  const Expr value = items.at({&kernel, kernel.unflatten(item, items.shape())});
  return {kernel.run(value, whole.name, items.dtype(), shape, whole.loop), shape};
}

/// It depends on no float, and on no total.
bool is_plain_integer(Expr part) {
  return !is_real(part.type()) && part.made().code != Code::step;
}

}  // namespace

EdgeNetwork::EdgeNetwork(const Array& messages)
    : messages_(messages), edges_(messages.shape()[0]), root_(survey(messages)) {}

EdgeNetwork::Survey EdgeNetwork::survey(const Array& rows) {
  const Sketch sketch(rows);
  Survey all;
  for (const Expr load : sketch.loads()) {
    if (const Step* step = step_at(sketch, load)) all.add(step->survey);
  }
  return all;
}

std::optional<EdgeNetwork::Step> EdgeNetwork::step_of(const SharedMemory& memory) {
  const Value value = memory->buffer().value;
  const Stage& stage = *memory->stage();
  const DType dtype = memory->form.dtype;
  const auto by_edge = [&](const Array& all) { return all.reshape({edges_, all.size() / edges_}); };
  Step step;
  if (const auto* formula = stage.origin<Array>(value)) {
    step = {{by_edge(*formula)}, [](const Arrays& rows) { return rows[0]; }};
  } else if (const auto* fold = stage.origin<Fold>(value); fold && fold->items % edges_ == 0) {
    const Array items(dtype, {fold->items},
                      [at = fold->at](const Place& place) { return at(*place.kernel, place[0]); });
    step = {{by_edge(items)},
            [whole = *fold](const Arrays& rows) { return fold_of_rows(whole, rows[0]); },
            {.suits_a_region = fold->is_plain_sum}};
  } else if (const auto* made = stage.origin<Product>(value);
             made && made->left.shape()[0] % edges_ == 0) {
    const bool is_batch = made->left.rank() > 2;
    step = {{by_edge(made->left)},
            [whole = *made](const Arrays& rows) { return product_of_rows(whole, rows); },
            {.has_product = true,
             .suits_a_region = !is_batch && made->right.shape()[0] <= EdgeFormula::most_features &&
                               !survey(by_edge(made->left)).has_product}};
    if (is_batch) step.inputs.push_back(by_edge(made->right));
    if (const SharedMemory& addend = made->epilogue.addend) {
      step.inputs.push_back(by_edge({addend, made->left.dtype(), {addend->form.size}}));
    }
    step.survey.edge_bytes = made->left.size() / edges_ * size_of(dtype);
  } else {
    return std::nullopt;
  }
  step.survey.add({memory->form.size / edges_ * size_of(dtype)});
  for (const Array& input : step.inputs) step.survey.add(survey(input));
  // One number for each edge, such as GCN's factor, may be kept with the plan.
  return step.survey.edge_bytes > size_of(dtype) ? std::optional(step) : std::nullopt;
}

Expr EdgeNetwork::column_of(const Sketch& sketch, Expr load) const {
  return load.a() - sketch.place()[0] * (sketch.memory_of(load)->form.size / edges_);
}

EdgeNetwork::Step* EdgeNetwork::step_at(const Sketch& sketch, Expr load) {
  const SharedMemory& memory = sketch.memory_of(load);
  const auto [dtype, size] = memory->form;
  if (memory->stage() == nullptr || memory->has_other_uses || !is_float(dtype) ||
      size % edges_ != 0) {
    return nullptr;
  }
  const Expr column = column_of(sketch, load);
  if (sketch.axes_of(column)[0] || !column.range().lies_in({0, size / edges_ - 1})) return nullptr;
  if (!steps_.contains(memory)) steps_.emplace(memory, step_of(memory));
  std::optional<Step>& step = steps_[memory];
  return step ? &*step : nullptr;
}

Array EdgeNetwork::on(const Array& order, const Array& places) {
  order_ = order;
  places_ = places;
  const Array messages = remade(messages_);
  // Or each layer would make those of all the layers before it again.
  for (const auto& [memory, step] : steps_) memory->has_other_uses = true;
  return messages;
}

Array EdgeNetwork::remade(const Array& rows) {
  struct Read {
    Expr load;
    Expr column;
    Array rows;
  };
  const Sketch sketch(rows);
  const Index count = places_.size();
  std::vector<Read> reads;
  for (const Expr load : sketch.loads()) {
    Step* step = step_at(sketch, load);
    if (step == nullptr) continue;
    if (!step->made) {
      Arrays inputs;
      for (const Array& input : step->inputs) inputs.push_back(remade(input));
      const ir::Operand whole = sketch.memory_of(load)->form;
      step->made = {packed(step->make(inputs), whole.dtype).memory,
                    whole.dtype,
                    {count, whole.size / edges_}};
    }
    reads.push_back({load, column_of(sketch, load), step->made});
  }
  // An edge's ends are sorted once, so that a tile reads them in order.
  std::vector<std::pair<Expr, Array>> ends;
  for (const Expr part : Sketch::parts_of(sketch.value())) {
    if (part.made().code != Code::check || sketch.axes_of(part) != std::vector{true, false} ||
        part.range().most > std::numeric_limits<NodeId>::max() ||
        !std::ranges::all_of(Sketch::parts_of(part), is_plain_integer)) {
      continue;
    }
    const Array listed = sketch.array(part, DType::int32, {edges_}, {sketch.place()[0]});
    ends.emplace_back(part, pick(listed, order_).store());
  }
  const auto element = [sketch, reads, ends, order = order_, places = places_](const Place& place) {
    const Place sorted = place.of({places.at(place.part(0, 1))});
    Substitutions bound{{sketch.place()[0].place, clamped(order.at(sorted), order.size())}};
    if (!sketch.place()[1].known()) bound[sketch.place()[1].place] = place[1];
    for (const auto& [index, nodes] : ends) {
      bound[index.place] = clamped(nodes.at(sorted), index.range().most + 1);
    }
    for (const auto& [load, column, own] : reads) {
      bound[load.place] = own.at(place.with(1, place.kernel->copy(column, bound)));
    }
    return place.kernel->copy(sketch.value(), bound);
  };
  return {rows.dtype(), {count, rows.shape()[1]}, element, "elementwise"};
}

}  // namespace vicinal::imported
