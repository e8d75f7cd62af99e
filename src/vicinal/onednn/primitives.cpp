// Convolutions and products as oneDNN's primitives.
#include <oneapi/dnnl/dnnl.hpp>

#include "vicinal/onednn/plans.hpp"

namespace vicinal::onednn {
namespace {

using Form = dnnl::memory::desc;
using Type = dnnl::memory::data_type;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

bool is_served(DType dtype) {
  return dtype == DType::float32 || dtype == DType::uint8;
}

bool has_vnni() {
  const auto has = [own = static_cast<unsigned>(dnnl::get_effective_cpu_isa())](dnnl::cpu_isa isa) {
    return (own & static_cast<unsigned>(isa)) == static_cast<unsigned>(isa);
  };
  return has(dnnl::cpu_isa::avx2_vnni) || has(dnnl::cpu_isa::avx512_core_vnni);
}

template <class Op>
bool may_saturate(const Op& op) {
  return op.dtype == DType::uint8 && !has_vnni() &&
         !(op.dequantization && op.dequantization->has_7_bit_weights);
}

/// oneDNN's own turns a NaN into 0.
void relu(Simd simd, float* values, Index count, float ceiling) {
  vectorized_blocks(simd, count, rows_per_block(1), [=](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) values[i] = std::clamp(values[i], 0.0F, ceiling);
  });
}

/// What a convolution and a product have in common.
struct Linear {
  Form source;
  Form weights;
  Form output;
  Form bias = {};
  Form addend = {};
  bool packs = true;
  float scale = 1;
  bool relu = false;
  float ceiling = HUGE_VALF;
  std::optional<dnn::Dequantization> dequantization = {};
  int column_axes = 0;  ///< of the weights, as a mask

  const dnn::Quantization* quantization() const {
    return dequantization && dequantization->result ? &*dequantization->result : nullptr;
  }

  Form chosen_weights() const {
    return packs ? Form(weights.get_dims(), weights.get_data_type(), dnnl::memory::format_tag::any)
                 : weights;
  }

  dnnl::primitive_attr attributes() const {
    dnnl::primitive_attr all;
    all.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    if (scale != 1) all.set_scales_mask(DNNL_ARG_SRC, 0);
    if (dequantization) {
      if (dequantization->has_zero) all.set_zero_points_mask(DNNL_ARG_SRC, 0);
      all.set_scales_mask(DNNL_ARG_WEIGHTS, column_axes);
    }
    dnnl::post_ops after;
    if (!addend.is_zero()) after.append_binary(dnnl::algorithm::binary_add, addend);
    if (const dnn::Quantization* codes = quantization()) {
      using dnnl::algorithm;
      if (relu) after.append_eltwise(algorithm::eltwise_clip, 0, ceiling);
      after.append_eltwise(algorithm::eltwise_linear, codes->factor, 0);
      // The store rounds too, but an odd zero would turn its ties the other way.
      if (codes->zero % 2 != 0) after.append_eltwise(algorithm::eltwise_round, 0, 0);
      if (codes->zero != 0) {
        after.append_eltwise(algorithm::eltwise_linear, 1, static_cast<float>(codes->zero));
      }
    }
    all.set_post_ops(after);
    return all;
  }

  /// In the order of the op's data.
  std::vector<std::pair<int, Form>> arguments(const dnnl::primitive_desc& chosen) const {
    std::vector<std::pair<int, Form>> all{{DNNL_ARG_SRC, source},
                                          {DNNL_ARG_WEIGHTS, chosen.weights_desc(0)}};
    if (!addend.is_zero()) {
      all.emplace_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, addend);
    }
    if (!bias.is_zero()) all.emplace_back(DNNL_ARG_BIAS, bias);
    if (dequantization) {
      if (dequantization->has_zero) {
        all.emplace_back(DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC, Form({1}, Type::s32, {1}));
      }
      all.emplace_back(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
                       Form({output.get_dims()[1]}, Type::f32, {1}));
    }
    all.emplace_back(DNNL_ARG_DST, output);
    return all;
  }
};

bool is_by(const dnnl::primitive_desc& chosen, std::string_view kernel) {
  return chosen && std::string_view(chosen.impl_info_str()).find(kernel) != std::string_view::npos;
}

std::optional<dnn::Planned> planned(const Linear& op, const dnnl::primitive_desc& chosen,
                                    Simd simd) {
  if (!chosen || is_by(chosen, "ref")) return std::nullopt;
  dnn::Planned made{static_cast<Index>(chosen.scratchpad_desc().get_size()), {}};
  made.on = [op, chosen, simd, primitive = dnnl::primitive(chosen)](
                const std::vector<void*>& data, const Storage& workspace) -> Work {
    std::unordered_map<int, dnnl::memory> bound;
    for (std::size_t i = 0; const auto& [name, form] : op.arguments(chosen)) {
      bound[name] = {form, engine(), data[i++]};
    }
    bound[DNNL_ARG_SCRATCHPAD] = {chosen.scratchpad_desc(), engine(), workspace.data.get()};
    if (op.scale != 1) {
      const dnnl::memory scale({{1}, Type::f32, {1}}, engine());
      *static_cast<float*>(scale.get_data_handle()) = op.scale;
      bound[DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC] = scale;
    }
    const bool rectifies = op.relu && op.quantization() == nullptr;
    const auto rectified = static_cast<Index>(rectifies ? op.output.get_size() / sizeof(float) : 0);
    return [primitive, stream = dnnl::stream(engine()), bound, simd, rectified,
            ceiling = op.ceiling, output = static_cast<float*>(data.back())] {
      primitive.execute(stream, bound);
      relu(simd, output, rectified, ceiling);
    };
  };
  if (!op.packs) return made;
  // Packing also sums the weights for a zero point, which not every reorder can.
  if (op.dequantization && op.dequantization->has_zero &&
      !dnnl::reorder::primitive_desc(engine(), op.weights, engine(), chosen.weights_desc(0), {},
                                     /*allow_empty=*/true)) {
    return std::nullopt;
  }
  made.packed_bytes = static_cast<Index>(chosen.weights_desc(0).get_size());
  for (const Form& form : {op.weights, chosen.weights_desc(0)}) {
    for (const Shape& part : {form.get_dims(), form.get_strides(), form.get_inner_blks(),
                              form.get_inner_idxs(), Shape{made.packed_bytes}}) {
      made.packing.insert(made.packing.end(), part.begin(), part.end());
    }
  }
  made.pack = [from = op.weights, to = chosen.weights_desc(0)](void* given, void* packed) {
    dnnl::memory plain(from, engine(), given);
    dnnl::memory blocked(to, engine(), packed);
    dnnl::reorder(plain, blocked).execute(dnnl::stream(engine()), plain, blocked);
  };
  return made;
}

/// Of the source, the weights and the output.
template <class Op>
std::array<Type, 3> types_for(const Op& op) {
  if (op.dtype == DType::float32) return {Type::f32, Type::f32, Type::f32};
  if (!op.dequantization) return {Type::u8, Type::s8, Type::s32};
  return {Type::u8, Type::s8, op.dequantization->result ? Type::u8 : Type::f32};
}

Form contiguous(const Shape& shape, Type type) {
  return {shape, type, Layout::contiguous(DType::int8, shape).strides};
}

/// The channels are named after the leading axes, but lie last.
Form channels_last(Shape leading, Index channels, const Shape& image, Type type) {
  const auto axis = std::ssize(leading);
  Shape shape = std::move(leading);
  shape.insert(shape.end(), image.begin(), image.end());
  shape.push_back(channels);
  Shape strides = Layout::contiguous(DType::int8, shape).strides;
  for (Shape* axes : {&shape, &strides}) {
    std::rotate(axes->begin() + axis, axes->end() - 1, axes->end());
  }
  return {shape, type, strides};
}

/// The filters may lie in any order, since they are packed.
std::optional<dnn::Planned> convolution_of(const dnn::Convolution& op, const Form& filters,
                                           Simd simd) {
  const bool is_depthwise = op.groups > 1 && op.channels == op.groups && op.filters == op.groups;
  if (!is_served(op.dtype) || (may_saturate(op) && !is_depthwise)) return std::nullopt;
  using dnn::Slide;
  const auto of = [&](Index Slide::* part) { return shape_of(op.slides, part); };
  const auto [source, weights, output] = types_for(op);
  const auto result = [&](Type type) {
    return channels_last({op.batches}, op.filters, of(&Slide::output), type);
  };
  const Linear form{.source = channels_last({op.batches}, op.channels, of(&Slide::input), source),
                    .weights = filters,
                    .output = result(output),
                    .bias = op.has_bias ? contiguous({op.filters}, Type::f32) : Form(),
                    .addend = op.has_addend ? result(Type::f32) : Form(),
                    .relu = op.relu,
                    .ceiling = op.ceiling,
                    .dequantization = op.dequantization,
                    .column_axes = op.groups == 1 ? 0b1 : 0b11};
  Shape gaps = of(&Slide::dilation);
  for (Index& gap : gaps) --gap;
  const dnnl::convolution_forward::primitive_desc chosen(
      engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
      form.source, form.chosen_weights(), form.bias, form.output, of(&Slide::stride), gaps,
      of(&Slide::before), of(&Slide::after), form.attributes(), /*allow_empty=*/true);
  // A GEMM for each channel is slow, and unlike the depthwise kernels it adds pairs of bytes.
  if (is_depthwise && is_by(chosen, "gemm")) return std::nullopt;
  return planned(form, chosen, simd);
}

/// As a convolution with a window of one row.
std::optional<dnn::Planned> product_by_convolution(const dnn::Product& op, Simd simd) {
  const Index rows = op.shape[1];
  const Index columns = op.shape[2];
  if (op.scale != 1 || op.of_left[1] != op.depth || op.of_left[2] != 1) return std::nullopt;
  const dnn::Convolution same{.dtype = op.dtype,
                              .batches = 1,
                              .channels = op.depth,
                              .filters = columns,
                              .groups = 1,
                              .slides = {{rows, 1, 1, 1, 0, 0, rows}},
                              .has_addend = op.has_addend,
                              .has_bias = op.has_bias,
                              .relu = op.relu,
                              .ceiling = op.ceiling,
                              .dequantization = op.dequantization};
  const Form filters({columns, op.depth, 1}, types_for(op)[1], {op.of_right[2], op.of_right[1], 1});
  return convolution_of(same, filters, simd);
}

}  // namespace

std::optional<dnn::Planned> plan_whole_convolution(const dnn::Convolution& op, Simd simd) {
  const Shape leading =
      op.groups == 1 ? Shape{op.filters} : Shape{op.groups, op.filters / op.groups};
  return convolution_of(op,
                        channels_last(leading, op.channels / op.groups,
                                      shape_of(op.slides, &dnn::Slide::size), types_for(op)[1]),
                        simd);
}

std::optional<dnn::Planned> plan_product(const dnn::Product& op, Simd simd) {
  if (!is_served(op.dtype) || may_saturate(op)) return std::nullopt;
  const auto [source, weights, output] = types_for(op);
  // It packs the weights of a plain product alone.
  const auto own = [&](const Shape& axes) {
    return Shape(axes.begin() + (op.shape[0] == 1 ? 1 : 0), axes.end());
  };
  const auto factor = [&](Index rows, Index columns, Type type, Shape strides) {
    const Index count = strides[0] == 0 ? 1 : op.shape[0];
    if (count == 1) strides[0] = std::max(rows * strides[1], columns * strides[2]);
    return Form(own({count, rows, columns}), type, own(strides));
  };
  const Linear form{.source = factor(op.shape[1], op.depth, source, op.of_left),
                    .weights = factor(op.depth, op.shape[2], weights, op.of_right),
                    .output = contiguous(own(op.shape), output),
                    .bias = op.has_bias ? contiguous(own({1, 1, op.shape[2]}), Type::f32) : Form(),
                    .addend = op.has_addend ? contiguous(own(op.shape), Type::f32) : Form(),
                    .packs = op.packs && op.shape[0] == 1,
                    .scale = op.scale,
                    .relu = op.relu,
                    .ceiling = op.ceiling,
                    .dequantization = op.dequantization,
                    .column_axes = 0b10};
  const dnnl::matmul::primitive_desc chosen(engine(), form.source, form.chosen_weights(), form.bias,
                                            form.output, form.attributes(), /*allow_empty=*/true);
  // Without AVX-512 its product packs the weights in every run, but its convolution does so once.
  if (form.packs && is_by(chosen, "gemm:")) {
    if (auto made = product_by_convolution(op, simd)) return made;
  }
  return planned(form, chosen, simd);
}

}  // namespace vicinal::onednn

extern "C" const vicinal::dnn::OneDnn vicinal_open{vicinal::onednn::plan_convolution,
                                                   vicinal::onednn::plan_product,
                                                   vicinal::onednn::plan_attention};
