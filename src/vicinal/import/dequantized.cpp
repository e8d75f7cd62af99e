#include "vicinal/import/dequantized.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/import/epilogue.hpp"
#include "vicinal/import/folds.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"

namespace vicinal::imported {
namespace {

constexpr Index channel_axis = 2;
constexpr ir::Range seven_bits{-64, 64};

ir::Range extremes_of(const Array& weights) {
  const auto extreme = [&](Join join) {
    return integers_of(reduce(weights, axes_from(0, weights.rank()), join)).front();
  };
  return {extreme(Join::min), extreme(Join::max)};
}

/// The same sums, with each channel 2 or 4 times in a row and its weights divided among those.
ByteLayer repeated(const ByteLayer& layer, Index times) {
  // As wider integers the copies are elementwise, where a gather would outlast the product.
  const Array image = channels_last(layer.codes.store(), 1);
  const Array wide = map({image}, times == 2 ? DType::uint16 : DType::uint32,
                         [times](auto of) { return of[0] * (times == 2 ? 0x0101 : 0x01010101); });
  const Array bytes(
      std::make_shared<Memory>(Memory{{DType::uint8, times * image.size()}, wide.buffer()}),
      DType::uint8, resized(image.shape(), image.rank() - 1, times * image.shape().back()));

  const Array& whole = layer.weights;
  const auto part = [=](const Place& place) {
    const Expr channel = place[channel_axis];
    const Expr weight = whole.at(place.with(channel_axis, quotient(channel, times)));
    return apply(Code::shift_right, weight + modulo(channel, times), place.whole(times / 2));
  };
  const Shape shape = resized(whole.shape(), channel_axis, times * whole.shape()[channel_axis]);
  return {channels_second(bytes), layer.zero, {DType::int64, shape, part}, layer.slides};
}

/// Its rows are the pixels of all batches.
MatmulSize matmul_size(const ByteLayer& layer) {
  const Shape& weights = layer.weights.shape();
  return {count_of(joined({layer.codes.shape()[0]}, shape_of(layer.slides, &Slide::output))),
          weights[0] * weights[1], count_of(part_of(weights, channel_axis, std::ssize(weights)))};
}

bool is_depthwise(const ByteLayer& layer) {
  return layer.weights.shape()[0] > 1 && layer.weights.shape()[channel_axis] == 1;
}

/// As [pixel, filter]. A float holds every sum of 256 products.
Array sums_as_floats(const ByteLayer& layer, const std::function<Array()>& exact) {
  const auto [rows, columns, depth] = matmul_size(layer);
  if (!is_depthwise(layer) || depth > 256) return cast(exact(), DType::float32);
  const Array sums = convolution(cast(widest(layer.codes) - layer.zero, DType::float32),
                                 cast(layer.weights, DType::float32), layer.slides);
  return channels_last(sums, 1).reshape({rows, columns});
}

std::optional<dnn::Planned> planned_for(const Stage& stage, const ByteLayer& layer,
                                        const LinearEpilogue& after,
                                        const dnn::Dequantization& dequantization) {
  const auto [rows, columns, depth] = matmul_size(layer);
  const auto completed = [&](auto form) {
    form.has_addend = static_cast<bool>(after.addend);
    form.has_bias = static_cast<bool>(after.bias);
    form.relu = after.relu;
    form.ceiling = after.ceiling;
    form.dequantization = dequantization;
    return form;
  };
  if (layer.slides.empty()) {
    return stage.onednn()->product(
        completed(dnn::Product{
            DType::uint8, {1, rows, columns}, depth, {0, depth, 1}, {0, columns, 1}, true}),
        stage.context().simd());
  }
  return stage.plan_in_library(
      completed(dnn::Convolution{DType::uint8, layer.codes.shape()[0], layer.codes.shape()[1],
                                 columns, layer.weights.shape()[0], layer.slides}));
}

Buffer add_layer(const Stage& stage, const dnn::Planned& planned, const ByteLayer& layer,
                 const LinearEpilogue& after, const dnn::Dequantization& form) {
  const MatmulSize size = matmul_size(layer);
  const bool is_product = layer.slides.empty();
  const Array weights = is_product ? transpose(layer.weights.reshape({size.columns, size.depth}))
                                   : channels_last(layer.weights, channel_axis);
  const Array factors = after.factors ? after.factors : filled(DType::float32, {size.columns}, 1);
  std::vector<View> views;
  for (const SharedMemory& memory :
       {channels_last(layer.codes, 1).memory(), cast(weights, DType::int8).memory(), after.addend,
        after.bias ? after.bias.memory() : SharedMemory(),
        form.has_zero ? cast(layer.zero, DType::int32).memory() : SharedMemory(),
        factors.memory()}) {
    if (memory) views.push_back({memory, 0, {}});
  }
  return add_planned(
      (is_product ? "matmul" : "convolution") + after.name() + (form.result ? " + quantize" : ""),
      matmul_cost(stage.context(), size, DType::uint8, /*tf32=*/false), planned, views,
      form.result ? DType::uint8 : DType::float32, {size.rows, size.columns});
}

/// As [pixel, filter]. It is absent if oneDNN has no way.
std::optional<Buffer> by_onednn(const Stage& stage, const ByteLayer& given,
                                const LinearEpilogue& after,
                                std::optional<dnn::Quantization> result) {
  const ir::Range extremes = extremes_of(given.weights);
  for (const ir::Range limits : {ir::range_of(DType::int8), seven_bits}) {
    Index times = 1;
    while (!extremes.lies_in({times * limits.least, times * limits.most})) times *= 2;
    if (times > 1 && is_depthwise(given)) break;
    const ByteLayer layer = times == 1 ? given : repeated(given, times);
    const dnn::Dequantization form{!are_all_zero(layer.zero), limits == seven_bits, result};
    if (const auto planned = planned_for(stage, layer, after, form)) {
      return add_layer(stage, *planned, layer, after, form);
    }
  }
  return std::nullopt;
}

class PendingSums final : public Pending {
 public:
  /// `exact` gives [pixel, filter].
  PendingSums(Stage& stage, ByteLayer layer, std::function<Array()> exact)
      : stage_(&stage), layer_(std::move(layer)), exact_(std::move(exact)) {}

  Buffer run() const override { return cast(exact_(), DType::int32).buffer(); }

  Array absorb(const Sketch& reader, Expr load) const override {
    std::optional<View> view = reader.view_at(load);
    if (!view || reader.dtype() != DType::float32 || reader.has_checks() ||
        reader.value() != convert(load, Number::f32)) {
      return {};
    }
    const auto run = [stage = stage_, layer = layer_, exact = exact_](const LinearEpilogue& after) {
      if (const auto made = by_onednn(*stage, layer, after, {})) return *made;
      const Array sums = sums_as_floats(layer, exact);
      return after.applied_to(after.factors ? sums * after.factors : sums).buffer();
    };
    const LinearOp op{.columns = matmul_size(layer_).columns,
                      .takes = {.factors = true,
                                .addend = true,
                                .bias = true,
                                .ceiling = true,
                                .changing_factors = true},
                      .run = run,
                      .run_quantized = std::bind_front(by_onednn, std::cref(*stage_), layer_)};
    view->memory = defer(stage_, {DType::float32, view->memory->form.size},
                         std::make_shared<PendingLinear>(op, LinearEpilogue()));
    return view->array(DType::float32, reader.shape());
  }

 private:
  Stage* stage_;
  ByteLayer layer_;
  std::function<Array()> exact_;
};

}  // namespace

Array byte_sums(const ByteLayer& layer, const std::function<Array()>& exact) {
  Stage* stage = Sketch(layer.codes).stage();
  if (stage == nullptr || stage->onednn() == nullptr || layer.slides.size() > 3 ||
      layer.codes.size() == 0 || layer.weights.size() == 0 || matmul_size(layer).rows == 0 ||
      Sketch(layer.weights).stage() != nullptr) {
    return exact();
  }
  const MatmulSize size = matmul_size(layer);
  const Shape shape = joined(
      joined({layer.codes.shape()[0]}, shape_of(layer.slides, &Slide::output)), {size.columns});
  const auto pending = std::make_shared<PendingSums>(
      *stage, layer, [=] { return channels_last(exact(), 1).reshape({size.rows, size.columns}); });
  return widest(channels_second(
      {defer(stage, {DType::int32, count_of(shape)}, pending), DType::int32, shape}));
}

Array quantized_by_its_layer(const Array& x, const Array& scale, const Array& zero) {
  std::optional<View> view = x.absorb().view();
  if (!view) return {};
  const auto linear = std::dynamic_pointer_cast<const PendingLinear>(view->memory->pending);
  const auto is_number = [](const Array& array) {
    return array.rank() == 0 && Sketch(array).stage() == nullptr;
  };
  if (!linear || !linear->op().run_quantized || view->scale != 1 || x.dtype() != DType::float32 ||
      size_of(zero.dtype()) != 1 || !is_number(scale) || !is_number(zero)) {
    return {};
  }
  // Signed codes are kept as the next layer wants them.
  const Index shift = zero.dtype() == DType::int8 ? 128 : 0;
  const dnn::Quantization result{static_cast<float>(1 / reals_of(scale).front()),
                                 integers_of(zero).front() + shift};
  if (!std::isnormal(result.factor)) return {};
  const std::optional<Buffer> made = linear->op().run_quantized(linear->epilogue(), result);
  if (!made) return {};
  view->memory = Array(*made, {view->memory->form.size}).memory();
  return map({view->array(DType::uint8, x.shape())}, zero.dtype(),
             [shift](auto of) { return of[0] - shift; });
}

}  // namespace vicinal::imported
