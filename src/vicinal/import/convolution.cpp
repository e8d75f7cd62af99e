// A convolution is cuDNN's or oneDNN's. Without them it is a formula if each channel has its own
// filter, and otherwise a product over its windows, which for a window of one element copies
// nothing.
#include "vicinal/import/convolution.hpp"

#include "vicinal/import/algorithms.hpp"
#include "vicinal/import/epilogue.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"

namespace vicinal::imported {
namespace {

/// Each of its results is [pixel, filter].
class Convolver {
 public:
  Convolver(Array x, Array weights, Slides slides)
      : x_(std::move(x)),
        weights_(std::move(weights)),
        slides_(std::move(slides)),
        groups_(weights_.shape()[0]),
        filters_(groups_ * weights_.shape()[1]),
        taps_(count_of(shape_of(slides_, &Slide::size))),
        pixels_(count_of(joined({x_.shape()[0]}, shape_of(slides_, &Slide::output)))) {}

  Array result() const {
    Stage* stage = Sketch(x_).stage();
    const DType held = stage != nullptr ? stage->storage_for(x_.dtype()) : x_.dtype();
    if (stage == nullptr || slides_.empty() || slides_.size() > 3 || x_.size() == 0 ||
        weights_.size() == 0) {
      return unaided(held);
    }
    // On a GPU the formula is quicker than cuDNN, since it takes in all that follows it.
    const bool suits_library =
        stage->context().on_gpu()
            ? is_float(held) && !is_depthwise()
            : stage->onednn() != nullptr && (held == DType::float32 || is_of_bytes());
    const bool copies_nothing = std::ranges::all_of(slides_, [](const Slide& slide) {
      return slide.size == 1 && slide.stride == 1 && slide.before == 0 && slide.after == 0;
    });
    // A transformer's patches are one copy of its image, whose few channels starve a library.
    const bool cuts_patches =
        x_.shape()[1] < 8 &&
        std::ranges::all_of(
            slides_,
            [](const Slide& slide) { return slide.size > 1 && slide.stride >= slide.reach(); });
    const bool is_product = groups_ == 1 && (copies_nothing || cuts_patches);
    return suits_library && !is_product ? by_library(*stage, held) : unaided(held);
  }

 private:
  bool is_depthwise() const { return groups_ > 1 && weights_.shape()[2] == 1; }
  bool is_of_bytes() const { return x_.dtype() != weights_.dtype(); }
  DType dtype() const { return type_of_product(x_, weights_); }
  Array unaided(DType held) const { return is_depthwise() ? depthwise(held) : by_product(); }

  /// [pixel, tap, channel].
  Array patches() const {
    const Index axes = std::ssize(slides_);
    const Axes order =
        joined(joined({0}, axes_from(2 + axes, 2 + 2 * axes)), joined(axes_from(2, 2 + axes), {1}));
    return transpose(windows_of(x_, slides_, 0), order).reshape({pixels_, taps_, x_.shape()[1]});
  }

  Array depthwise(DType held) const {
    const Array values = patches();
    const Array by_tap = transpose(weights_.reshape({filters_, taps_}));
    const Array factors((is_of_bytes() ? by_tap : cast(by_tap, held)).memory(), by_tap.dtype(),
                        by_tap.shape());
    return fold("depthwise", dtype(), {pixels_, filters_},
                {.join = Join::sum, .count = taps_, .held = held},
                [&](const Place& place, Expr tap) {
                  const Expr channel = quotient(place[1], filters_ / groups_);
                  return values.at(place.of({place[0], tap, channel})) *
                         factors.at(place.of({tap, place[1]}));
                });
  }

  Array by_product() const {
    const Index channels = weights_.shape()[2];
    const Index depth = count_of({taps_, channels});
    const Array rows =
        transpose(patches().reshape({pixels_, taps_, groups_, channels}), {2, 0, 1, 3});
    const Array filters = channels_last(weights_, 2);
    if (groups_ == 1) {
      return product(rows.reshape({pixels_, depth}), transpose(filters.reshape({filters_, depth})));
    }
    const Array y = product(rows.reshape({groups_, pixels_, depth}),
                            transpose(filters.reshape({groups_, filters_ / groups_, depth})));
    return transpose(y, {1, 0, 2}).reshape({pixels_, filters_});
  }

  Array by_library(Stage& stage, DType held) const {
    // Tensor cores read a pixel's channels 8 or 16 bytes at a time.
    const Index own = x_.shape()[1];
    const Index channels = groups_ == 1 && is_16_bit(held) ? round_up(own, own <= 4 ? 4 : 8) : own;
    const dnn::Convolution form{held, x_.shape()[0], channels, filters_, groups_, slides_};
    const View image = packed(with_zeros(channels_last(x_, 1), channels), held);
    image.memory->buffer();
    if (is_of_bytes()) return {with_epilogue(stage, form, image, {}), {pixels_, filters_}};
    const bool has_constant_weights = Sketch(weights_).stage() == nullptr;
    const LinearOp op{filters_,
                      {.factors = has_constant_weights,
                       .addend = true,
                       .bias = true,
                       .ceiling = stage.onednn() != nullptr},
                      [whole = *this, &stage, form, image](const LinearEpilogue& epilogue) {
                        return whole.with_epilogue(stage, form, image, epilogue);
                      }};
    return {defer(&stage, {held, pixels_ * filters_},
                  std::make_shared<PendingLinear>(op, LinearEpilogue())),
            x_.dtype(),
            {pixels_, filters_}};
  }

  Buffer with_epilogue(Stage& stage, dnn::Convolution form, const View& image,
                       const LinearEpilogue& epilogue) const {
    const Shape shape{pixels_, filters_};
    Convolver scaled = *this;
    if (epilogue.factors) {
      const Array rows = widened(as_matrix(weights_, 2)) * along(epilogue.factors, 0, 2);
      scaled.weights_ = cast(rows, x_.dtype()).reshape(weights_.shape());
    }
    form.has_addend = static_cast<bool>(epilogue.addend);
    form.has_bias = static_cast<bool>(epilogue.bias);
    form.relu = epilogue.relu;
    form.ceiling = epilogue.ceiling;
    const std::optional<dnn::Planned> planned = stage.plan_in_library(form);
    if (!planned) {
      const Array plain = epilogue.name().empty()
                              ? cast(scaled.unaided(form.dtype), sums_of(form.dtype))
                              : Array(scaled.with_epilogue(stage, form, image, {}), shape);
      return epilogue.applied_to(plain).buffer();
    }
    const Index channels = form.channels / groups_;
    std::vector<View> views{image, packed(with_zeros(channels_last(scaled.weights_, 2), channels),
                                          is_of_bytes() ? DType::int8 : form.dtype)};
    if (epilogue.addend) views.push_back({epilogue.addend, 0, {}});
    if (epilogue.bias) views.push_back(packed(epilogue.bias, form.dtype));
    Cost cost = matmul_cost(stage.context(), {pixels_, filters_, taps_ * weights_.shape()[2]},
                            form.dtype, stage.allows_tf32());
    cost.bytes = count_of(shape) * size_of(form.dtype);
    for (const View& view : views) cost.bytes += view.memory->form.size * size_of(form.dtype);
    return add_planned("convolution" + epilogue.name(), cost, *planned, views, sums_of(form.dtype),
                       shape);
  }

  Array x_;
  Array weights_;
  Slides slides_;
  Index groups_;
  Index filters_;
  Index taps_;
  Index pixels_;
};

}  // namespace

Array channels_last(const Array& array, Index channel_axis) {
  return transpose(
      array, joined(joined(axes_from(0, channel_axis), axes_from(channel_axis + 1, array.rank())),
                    {channel_axis}));
}

Array channels_second(const Array& array) {
  return transpose(array, joined({0, -1}, axes_from(1, array.rank() - 1)));
}

Array windows_of(const Array& x, const Slides& slides, double outside) {
  x.make_cheap();
  const Index axes = std::ssize(slides);
  const Shape shape = joined(joined(part_of(x.shape(), 0, 2), shape_of(slides, &Slide::size)),
                             shape_of(slides, &Slide::output));
  return {x.dtype(), shape,
          [=](const Place& place) {
            Place own = place.part(0, 2);
            Expr is_inside = place.whole(1);
            for (Index i = 0; const Slide& slide : slides) {
              const Expr offset = place[2 + i] * slide.dilation - slide.before;
              const Expr source = place[2 + axes + i++] * slide.stride + offset;
              is_inside = is_inside & is_within(source, slide.input);
              own.axes.push_back(clamped(source, slide.input));
            }
            return select(is_inside, x.at(own), outside);
          },
          "windows"};
}

Array convolution(const Array& x, const Array& weights, const Slides& slides) {
  const Array y = Convolver(x, weights, slides).result();
  return channels_second(y.reshape(
      joined(joined({x.shape()[0]}, shape_of(slides, &Slide::output)), {y.shape().back()})));
}

// Along an axis of stride s, the outputs whose places agree modulo s are a plain convolution with
// every s-th tap. So each of the s phases becomes a filter, and no zeros go between the inputs.
Array transposed_convolution(const Array& x, const Array& weights, const Slides& slides) {
  const Index axes = std::ssize(slides);
  const Index groups = weights.shape()[0];
  const Index filters = weights.shape()[1];
  Slides plain;
  for (const Slide& slide : slides) {
    const Index dilation = slide.stride == 1 ? slide.dilation : 1;
    const Index size = slide.stride == 1 ? slide.size : ceil_div(slide.reach(), slide.stride);
    const Index output = std::max(ceil_div(slide.before + slide.output, slide.stride), slide.input);
    plain.push_back(
        {slide.input, size, 1, dilation, (size - 1) * dilation, output - slide.input, output});
  }
  const Shape phases = shape_of(slides, &Slide::stride);
  const Shape filter = joined({weights.shape()[2]}, shape_of(plain, &Slide::size));
  const Array by_phase(
      weights.dtype(), joined(joined(joined({groups}, phases), {filters}), filter),
      [=](const Place& place) {
        Place own = place.of({place[0], place[axes + 1], place[axes + 2]});
        Expr is_tap = place.whole(1);
        for (Index i = 0; const Slide& slide : slides) {
          const Expr back = (plain[i].size - 1 - place[axes + 3 + i]) * plain[i].dilation;
          const Expr offset = back * slide.stride + place[1 + i++];
          is_tap = is_tap & equal(modulo(offset, slide.dilation), 0) & (offset < slide.reach());
          own.axes.push_back(clamped(quotient(offset, slide.dilation), slide.size));
        }
        return select(is_tap, weights.at(own), 0);
      });
  const Index each = count_of(joined(phases, {filters}));
  Array y = Convolver(x, by_phase.reshape(joined({groups, each}, filter)), plain).result();

  // From [batch, place ..., group, phase ..., filter], each phase goes after its place.
  y = y.reshape(joined(joined({x.shape()[0]}, shape_of(plain, &Slide::output)),
                       joined(joined({groups}, phases), {filters})));
  Axes order{0};
  Shape shape{x.shape()[0]};
  for (Index i = 0; i < axes; ++i) {
    order.insert(order.end(), {1 + i, axes + 2 + i});
    shape.push_back(count_of({plain[i].output, phases[i]}));
  }
  y = transpose(y, joined(order, {axes + 1, -1})).reshape(joined(shape, {groups * filters}));
  for (Index i = 0; i < axes; ++i) y = slice(y, 1 + i, slides[i].before, slides[i].output);
  return channels_second(y);
}

}  // namespace vicinal::imported
