// Matrix products, which read their factors where they lie.
#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/import/algorithms.hpp"
#include "vicinal/import/attention.hpp"
#include "vicinal/import/epilogue.hpp"
#include "vicinal/import/gathered.hpp"
#include "vicinal/import/indicators.hpp"
#include "vicinal/import/quantized.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"

namespace vicinal::imported {
namespace {

/// [batch, rows, columns], as BLAS takes it.
class BlasFactor {
 public:
  BlasFactor(const Array& array, DType dtype)
      : rows_(array.shape()[1]),
        columns_(array.shape()[2]),
        view_(view_in(array, dtype,
                      [&](const View& view) { return lies(view, 1) || lies(view, 2); })) {
    view_.memory->buffer();
  }

  const View& view() const { return view_; }
  bool is_transposed() const { return !lies(view_, 2); }

  Shape strides() const {
    return {view_.strides[0], is_transposed() ? 1 : pitch(), is_transposed() ? pitch() : 1};
  }

  AnyMatrix in(const Tensor& all) const {
    const Shape shape = is_transposed() ? Shape{columns_, rows_} : Shape{rows_, columns_};
    return Tensor(all.storage().from(view_.offset * size_of(all.dtype())),
                  {all.dtype(), shape, {pitch(), 1}})
        .view();
  }

 private:
  Index pitch() const {
    return is_transposed() ? std::max(view_.strides[2], rows_)
                           : std::max(view_.strides[1], columns_);
  }

  /// Whether that axis is the adjacent one.
  bool lies(const View& view, int axis) const {
    const auto [along, across] =
        axis == 2 ? std::pair(columns_, rows_) : std::pair(rows_, columns_);
    return (along == 1 || view.strides[axis] == 1) &&
           (across == 1 || view.strides[3 - axis] >= along);
  }

  Index rows_;
  Index columns_;
  View view_;
};

Cost cost_of(const Stage& stage, DType dtype, Index count, MatmulSize size, bool has_addend) {
  Cost cost = matmul_cost(stage.context(), size, dtype, stage.allows_tf32());
  cost.flops *= count;
  cost.bytes = (cost.bytes + (has_addend ? size.rows * size.columns * size_of(dtype) : 0)) * count;
  return cost;
}

std::optional<Buffer> by_onednn(const BlasFactor& left, const BlasFactor& right, const Shape& shape,
                                MatmulSize size, const LinearEpilogue& epilogue) {
  const Stage* const weights_stage = right.view().memory->stage();
  const Stage* const stage = weights_stage != nullptr ? weights_stage : left.view().memory->stage();
  if (stage == nullptr || stage->onednn() == nullptr) return std::nullopt;
  const dnn::Product form{
      .dtype = left.view().memory->form.dtype,
      .shape = {count_of(shape) / (size.rows * size.columns), size.rows, size.columns},
      .depth = size.depth,
      .of_left = left.strides(),
      .of_right = right.strides(),
      .packs = weights_stage == nullptr,
      .scale = static_cast<float>(epilogue.scale * left.view().scale * right.view().scale),
      .has_addend = static_cast<bool>(epilogue.addend),
      .has_bias = static_cast<bool>(epilogue.bias),
      .relu = epilogue.relu,
      .ceiling = epilogue.ceiling};
  const auto planned = stage->onednn()->product(form, stage->context().simd());
  if (!planned) return std::nullopt;
  std::vector<View> views{left.view(), right.view()};
  if (epilogue.addend) views.push_back({epilogue.addend, 0, {}});
  if (epilogue.bias) views.push_back({epilogue.bias.memory(), 0, {}});
  return add_planned("matmul" + epilogue.name(),
                     cost_of(*stage, form.dtype, form.shape[0], size, form.has_addend), *planned,
                     views, sums_of(form.dtype), shape);
}

Buffer multiply(const BlasFactor& left, const BlasFactor& right, const Shape& shape,
                MatmulSize size, LinearEpilogue epilogue) {
  if (const auto made = by_onednn(left, right, shape, size, epilogue)) return *made;
  if (std::isfinite(epilogue.ceiling)) {
    const LinearEpilogue last{.ceiling = std::exchange(epilogue.ceiling, HUGE_VALF)};
    return last.applied_to({multiply(left, right, shape, size, epilogue), shape}).buffer();
  }
  const DType dtype = left.view().memory->form.dtype;
  const std::string name = "matmul" + epilogue.name();
  if (epilogue.relu && !epilogue.bias) epilogue.bias = filled(DType::float32, {size.columns}, 0);
  std::vector<Buffer> inputs{left.view().memory->buffer(), right.view().memory->buffer()};
  if (epilogue.bias) {
    inputs.insert(inputs.end(), {epilogue.bias.buffer(), cast(epilogue.bias, dtype).buffer()});
  }
  if (epilogue.addend) inputs.push_back(epilogue.addend->buffer());
  const Batch batch{count_of(shape) / (size.rows * size.columns), left.view().strides[0],
                    right.view().strides[0]};
  return add_op(inputs, dtype, shape, [&](Stage& stage) {
    Context& context = stage.context();
    const Matmul form{
        .transposes = {left.is_transposed(), right.is_transposed()},
        .epilogue = {.relu = epilogue.relu},
        .tf32 = stage.allows_tf32(),
        .scale = static_cast<float>(epilogue.scale * left.view().scale * right.view().scale),
        .batch = batch};
    Op op{.name = name,
          .cost = cost_of(stage, dtype, batch.count, size, static_cast<bool>(epilogue.addend)),
          .workspace_bytes = matmul_workspace_bytes(context, size)};
    op.plan = [&context, form, size, left, right, has_bias = static_cast<bool>(epilogue.bias),
               has_addend = static_cast<bool>(epilogue.addend)](const Operands& at) {
      const auto first_matrix = [&](const Tensor& all) {
        return rows_of(all.reshape({all.size() / size.columns, size.columns}).view(), 0, size.rows);
      };
      Matmul whole = form;
      whole.left = left.in(at.inputs[0]);
      whole.right = right.in(at.inputs[1]);
      whole.output = first_matrix(at.outputs[0]);
      if (has_bias) whole.epilogue.bias = at.inputs[2].matrix();
      if (has_bias) whole.bias_in_16_bits = at.inputs[3].view();
      if (has_addend) whole.addend = first_matrix(at.inputs.back());
      return plan(context, whole, at.workspace);
    };
    return op;
  });
}

/// Of factors with the same batch axes.
Array library_product(const Array& left, const Array& right, MatmulSize size) {
  const Shape batches = part_of(left.shape(), 0, left.rank() - 2);
  const Shape shape = joined(batches, {size.rows, size.columns});
  const Index count = count_of(batches);
  Stage* const weights_stage = Sketch(right).stage();
  Stage* const stage = weights_stage != nullptr ? weights_stage : Sketch(left).stage();
  const DType dtype = stage != nullptr ? stage->storage_for(left.dtype()) : left.dtype();
  const Array columns = right.reshape({count, size.depth, size.columns});
  const BlasFactor first(left.reshape({count, size.rows, size.depth}), dtype);

  const bool is_plain = batches.empty();
  LinearOp op{size.columns, {true, is_plain && weights_stage == nullptr, is_plain, is_plain}};
  op.takes.ceiling =
      is_plain && dtype == DType::float32 && stage != nullptr && stage->onednn() != nullptr;
  if (!is_plain) op.operands = {left, right};
  // Constant weights wait for a norm that may be folded into them.
  const auto second = op.takes.factors ? std::nullopt : std::optional(BlasFactor(columns, dtype));
  op.run = [=](const LinearEpilogue& epilogue) {
    const Array weights = epilogue.factors ? widened(columns) * epilogue.factors : columns;
    const Buffer made =
        multiply(first, second ? *second : BlasFactor(weights, dtype), shape, size, epilogue);
    if (made.stage == nullptr) return made;
    made.stage->set_origin(
        made.value, is_plain
                        ? Product{left, as_matrix(weights, 2), epilogue}
                        : Product{left.reshape({count, size.rows, size.depth}), weights, epilogue});
    return made;
  };
  return {
      defer(stage, {dtype, count_of(shape)}, std::make_shared<PendingLinear>(op, LinearEpilogue())),
      left.dtype(), shape};
}

Array formula_product(const Array& left, const Array& right, const Shape& batches,
                      MatmulSize size) {
  const Array rows = broadcast(left.make_cheap(), joined(batches, {size.rows, size.depth}));
  const Array columns = broadcast(right.make_cheap(), joined(batches, {size.depth, size.columns}));
  const Index last = std::ssize(batches) + 1;
  return fold("matmul", type_of_product(left, right), joined(batches, {size.rows, size.columns}),
              {Join::sum, size.depth}, [&](const Place& place, Expr step) {
                return rows.at(place.with(last, step)) * columns.at(place.with(last - 1, step));
              });
}

/// If `left` is the rows of some memory in another order, they are multiplied as they lie, and the
/// result is viewed in that order. Otherwise this is empty.
Array product_of_moved_rows(const Array& left, const Array& right) {
  const Sketch sketch = left.absorb();
  const Index depth = left.shape().back();
  const Expr load = sketch.value();
  if (!Sketch::is_load(load) || sketch.has_checks() || depth < 2 ||
      sketch.memory_of(load)->form.size != left.size()) {
    return {};
  }
  const Expr row = quotient(load.a(), depth);
  const Array rows(sketch.memory_of(load), left.dtype(), {left.size() / depth, depth});
  if (modulo(load.a(), depth) != sketch.place().axes.back() || sketch.axes_of(row).back() ||
      (left.rank() == 2 && row == sketch.place()[0])) {
    return {};
  }
  const Shape shape = resized(left.shape(), left.rank() - 1, right.shape().back());
  return {type_of_product(left, right), shape,
          [y = product(rows, right), places = sketch.array(row, DType::int64)](const Place& place) {
            return y.at(place.of({places.at(place), place.axes.back()}));
          }};
}

/// Of [count, rows, depth] and [count, depth, columns]. A GPU's bytes are all signed, so it is
/// given ab = (a - 128) b + 128 b.
Array on_tensor_cores(const Array& left, const Array& right, MatmulSize size) {
  const Index count = left.shape()[0];
  const MatmulSize padded{size.rows, round_up(size.columns, cuda::ByteMatmul::alignment),
                          round_up(size.depth, cuda::ByteMatmul::alignment)};
  const Array rows = map({left}, DType::int8, [](auto of) { return of[0] - 128; });
  const Array columns = swapped(with_zeros(right, padded.columns), 1, 2);
  const Shape shape{count, size.rows, padded.columns};
  const Buffer made = add_op(
      {with_zeros(rows, padded.depth).buffer(), with_zeros(columns, padded.depth).buffer()},
      DType::int32, shape, [&](Stage& stage) {
        Op op{.name = "matmul",
              .cost = cost_of(stage, DType::int8, count, padded, false),
              .workspace_bytes = gpu_matmul_workspace_bytes(padded)};
        if constexpr (cuda_built) {
          op.plan = [&context = stage.context(), padded, count](const Operands& at) {
            return cuda::plan(
                context, cuda::ByteMatmul{at.inputs[0], at.inputs[1], at.outputs[0], padded, count},
                at.workspace);
          };
        }
        return op;
      });
  const Array totals = reduce(widest(right), {1}, Join::sum);
  return map({slice({made, shape}, 2, 0, size.columns), totals}, DType::int32,
             [](auto of) { return of[0] + of[1] * 128; });
}

/// Of uint8 and int8 with the same batch axes, exactly.
Array byte_product(const Array& left, const Array& right, MatmulSize size) {
  const Shape shape = resized(left.shape(), left.rank() - 1, size.columns);
  const Index count = count_of(shape) / (size.rows * size.columns);
  const Array rows = left.reshape({count, size.rows, size.depth});
  const Array columns = right.reshape({count, size.depth, size.columns});
  if (const auto made = by_onednn({rows, DType::uint8}, {columns, DType::int8}, shape, size, {})) {
    return {*made, shape};
  }
  for (const Stage* stage : {Sketch(left).stage(), Sketch(right).stage()}) {
    if (stage != nullptr && stage->context().on_gpu()) {
      return on_tensor_cores(rows, columns, size).reshape(shape);
    }
  }
  // A float holds every sum of so many products.
  constexpr Index most_depth = 512;
  Array sums = filled(DType::int32, shape, 0);
  for (Index first = 0; first < size.depth; first += most_depth) {
    const Index depth = std::min(most_depth, size.depth - first);
    const auto part = [&](const Array& all, Index axis) {
      return BlasFactor(cast(slice(all, axis, first, depth), DType::float32), DType::float32);
    };
    const Buffer made =
        multiply(part(rows, 2), part(columns, 1), shape, {size.rows, size.columns, depth}, {});
    if (first > most_depth) sums.store();
    sums = sums + cast(Array(made, shape), DType::int32);
  }
  return sums;
}

}  // namespace

Array product(const Array& left, const Array& right) {
  const bool is_of_bytes = left.dtype() == DType::uint8 && right.dtype() == DType::int8;
  if (left.rank() == 0 || right.rank() == 0 || (left.dtype() != right.dtype() && !is_of_bytes) ||
      left.shape().back() != right.shape()[std::max<Index>(right.rank() - 2, 0)]) {
    throw InputError(fmt::format("{} {} and {} {} cannot be multiplied", name_of(left.dtype()),
                                 to_string(left.shape()), name_of(right.dtype()),
                                 to_string(right.shape())));
  }
  const Index depth = left.shape().back();
  const Shape leading = part_of(left.shape(), 0, left.rank() - 1);
  if (right.rank() == 1) return product(left, right.reshape({depth, 1})).reshape(leading);
  const Index columns = right.shape().back();
  const Shape right_batches = part_of(right.shape(), 0, right.rank() - 2);
  if (left.rank() == 1) {
    return product(left.reshape({1, depth}), right).reshape(joined(right_batches, {columns}));
  }
  if (Array sums = as_product_with_indicator(left, right)) return sums;
  if (Array sums = as_product_of_bytes(left, right)) return sums;
  if (right.rank() == 2) {
    if (Array moved = product_of_moved_rows(left, right)) return moved;
    if (left.rank() > 2) {
      return product(as_matrix(left, left.rank() - 1), right).reshape(joined(leading, {columns}));
    }
    if (Array gathered = as_product_of_gathered_rows(left, right)) return gathered;
  }

  const Shape batches = broadcast_shape(part_of(leading, 0, left.rank() - 2), right_batches);
  const MatmulSize size{leading.back(), columns, depth};
  // A library is slow on many tiny matrices.
  constexpr Index least_work = 1 << 9;
  const Index work = count_of({size.rows, columns, depth});
  if (!(is_float(left.dtype()) || is_of_bytes) || work == 0 || count_of(batches) == 0 ||
      (count_of(batches) > 1 && work < least_work)) {
    return formula_product(left, right, batches, size);
  }
  const Array rows = broadcast(left, joined(batches, {size.rows, depth}));
  const Array values = broadcast(right, joined(batches, {depth, columns}));
  if (is_of_bytes) return byte_product(rows, values, size);
  if (Array attended = as_attention(rows, values)) return attended;
  return library_product(rows, values, size);
}

}  // namespace vicinal::imported
