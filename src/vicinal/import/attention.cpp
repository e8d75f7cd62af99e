// Softmax, and a transformer's attention around it.
#include "vicinal/import/attention.hpp"

#include <algorithm>

#include "vicinal/import/algorithms.hpp"
#include "vicinal/import/epilogue.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"

namespace vicinal::imported {
namespace {

struct PendingSoftmax final : Pending {
  Array scores;
  DType held = DType::float32;

  Buffer run() const override { return cast(softmax(scores, scores.rank() - 1), held).buffer(); }
};

struct Scores {
  Array queries;
  Array keys;  ///< transposed
  double scale = 1;
  Array mask = {};
};

std::optional<Scores> scores_in(const Array& array) {
  const Sketch sketch(array);
  const Expr position = sketch.kernel().flatten(sketch.place().axes, array.shape());
  for (const Expr load : sketch.loads()) {
    const Memory& memory = *sketch.memory_of(load);
    const auto* made = dynamic_cast<const PendingLinear*>(memory.pending.get());
    if (made == nullptr || made->op().operands.empty() || load.a() != position ||
        memory.form.size != array.size() || sketch.has_checks()) {
      continue;
    }
    const std::optional<Affine> form = affine_in(sketch.value(), load, /*adds_fills=*/true);
    if (!form) continue;
    const std::optional<double> scale = form->factor ? scalar_of(sketch, *form->factor) : 1;
    if (!scale) continue;
    return Scores{made->op().operands[0], made->op().operands[1], made->epilogue().scale * *scale,
                  form->shift ? sketch.array(*form->shift, DType::float32) : Array()};
  }
  return std::nullopt;
}

/// Of [batch, head, row, column].
View heads_in(const Array& array, DType dtype) {
  const Shape& shape = array.shape();
  const Index unit = is_16_bit(dtype) ? dnn::pack : 1;
  // A formula is quicker to write in the order in which it reads.
  if (array.dtype() == dtype && !array.absorb().view()) array.store();
  View view = view_in(array, dtype, [&](const View& found) {
    const auto is_aligned = [&](Index step) { return step % unit == 0; };
    return (shape[3] == 1 || found.strides[3] == 1) &&
           (shape[2] == 1 || found.strides[2] >= shape[3]) && is_aligned(found.offset) &&
           std::all_of(found.strides.begin(), found.strides.end() - 1, is_aligned);
  });
  for (int axis = 0; axis < 3; ++axis) {
    if (shape[axis] == 1) view.strides[axis] = round_up(view.memory->form.size, unit);
  }
  return view;
}

HeadStrides head_strides(const View& view) {
  return {view.strides[0], view.strides[1], view.strides[2]};
}

/// Its stride is 0 along the axes that it does not vary along.
View mask_in(const Array& mask, Shape scores, Shape heads, DType dtype) {
  Array rows = broadcast(mask, resized(mask.shape(), mask.rank() - 1, scores.back()));
  if (is_16_bit(dtype)) {
    // A row of masked keys stays finite, as it does under float32's lowest value.
    scores.back() = heads.back() = round_up(scores.back(), dnn::pack);
    rows = with_zeros(map(rows, [](Expr value) { return larger(value, -largest_float16); }),
                      scores.back());
  }
  const Array held(cast(rows, dtype).memory(), dtype, rows.shape());
  return view_in(broadcast(held, scores).reshape(heads), dtype,
                 [](const View& view) { return view.strides[3] == 1 && view.scale == 1; });
}

Cost attention_cost(const Context& context, const DenseAttention& op) {
  const Index heads = op.batches * op.heads;
  Cost cost = matmul_cost(context, {heads * op.queries, op.keys, op.depth + op.width}, op.dtype,
                          /*tf32=*/false);
  cost.bytes = heads * (op.queries + op.keys) * (op.depth + op.width) * size_of(op.dtype);
  return cost;
}

}  // namespace

Array softmax(const Array& given, Index axis) {
  const Array x = widened(given);
  return normalize("softmax", x, {axis}, [&](const Reducer& over) {
    const Array powers = applied_to(Code::exp, x - over(x, Join::max));
    return cast(powers / over(powers, Join::sum), given.dtype());
  });
}

Array log_softmax(const Array& x, Index axis) {
  return normalize("softmax", x, {axis}, [&](const Reducer& over) {
    const Array lowered = x - over(x, Join::max);
    // Without the 1 of the largest, so that a probability near 1 keeps its logarithm's digits.
    const Array is_peak =
        map(lowered, [](Expr value) { return convert(equal(value, 0), value.type()); });
    const Array rest = over(applied_to(Code::exp, lowered) - is_peak, Join::sum) +
                       (over(is_peak, Join::sum) - filled(x.dtype(), {}, 1));
    return lowered - applied_to(Code::log1p, rest);
  });
}

Array softmax_of_rows(const Array& scores) {
  const Sketch sketch(scores);
  if (!scores_in(scores)) return softmax(scores.make_cheap(), scores.rank() - 1);
  const auto made = std::make_shared<PendingSoftmax>();
  made->scores = scores;
  made->held = sketch.storage_type();
  return {defer(sketch.stage(), {made->held, scores.size()}, made), scores.dtype(), scores.shape()};
}

Array as_attention(const Array& weights, const Array& values) {
  const SharedMemory memory = Sketch(weights).whole_memory();
  const auto* made = memory ? dynamic_cast<const PendingSoftmax*>(memory->pending.get()) : nullptr;
  const std::optional<Scores> scores = made != nullptr ? scores_in(made->scores) : std::nullopt;
  if (!scores || weights.rank() < 3) return {};
  Stage& stage = *memory->stage();
  const Shape& shape = weights.shape();
  const Index heads = shape.rbegin()[2];
  DenseAttention op{.dtype = stage.storage_for(values.dtype()),
                    .batches = count_of(part_of(shape, 0, weights.rank() - 3)),
                    .heads = heads,
                    .queries = shape.rbegin()[1],
                    .keys = shape.back(),
                    .depth = scores->queries.shape().back(),
                    .width = values.shape().back()};
  if (is_16_bit(op.dtype) != stage.context().on_gpu() ||
      scores->queries.shape().rbegin()[1] != op.queries || scores->keys.shape().back() != op.keys ||
      made->scores.shape().back() != op.keys) {
    return {};
  }

  const auto in_heads = [&](Index rows, Index columns) -> Shape {
    return {op.batches, heads, rows, columns};
  };
  std::vector<View> views{
      heads_in(scores->queries.reshape(in_heads(op.queries, op.depth)), op.dtype),
      heads_in(transpose(scores->keys).reshape(in_heads(op.keys, op.depth)), op.dtype),
      heads_in(values.reshape(in_heads(op.keys, op.width)), op.dtype)};
  op.scale = static_cast<float>(scores->scale * views[0].scale * views[1].scale);
  op.of_queries = head_strides(views[0]);
  op.of_keys = head_strides(views[1]);
  op.of_values = head_strides(views[2]);
  if (scores->mask) {
    views.push_back(
        mask_in(scores->mask, made->scores.shape(), in_heads(op.queries, op.keys), op.dtype));
    op.has_mask = true;
    op.of_mask = head_strides(views.back());
  }
  const auto planned = stage.plan_in_library(op);
  if (!planned || views[2].scale != 1) return {};

  const Shape held{op.batches, op.queries, heads, op.width};
  const Buffer result = add_planned("attention", attention_cost(stage.context(), op), *planned,
                                    views, op.dtype, held);
  return transpose(cast(Array(result, held), values.dtype()), {0, 2, 1, 3})
      .reshape(resized(shape, weights.rank() - 1, op.width));
}

}  // namespace vicinal::imported
