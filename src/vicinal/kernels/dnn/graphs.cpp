#include <algorithm>

#include <fmt/ranges.h>

#include "vicinal/kernels/dnn/frontend.hpp"

namespace vicinal::dnn {
namespace {

using Operand = std::shared_ptr<fe::graph::Tensor_attributes>;

OpGraph new_graph(DType dtype, std::string key) {
  const fe::DataType_t half =
      dtype == DType::float16 ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16;
  OpGraph made{.key = fmt::format("{} {}", name_of(dtype), std::move(key))};
  made.graph->set_io_data_type(is_16_bit(dtype) ? half : fe::DataType_t::FLOAT)
      .set_intermediate_data_type(fe::DataType_t::FLOAT)
      .set_compute_data_type(fe::DataType_t::FLOAT);
  return made;
}

/// The next input, or after those the output.
Operand in_memory(OpGraph& made, const Layout& layout, Operand output = {}) {
  if (output) output->set_output(true);
  const Operand operand = output ? std::move(output) : made.graph->tensor({});
  made.bytes.push_back(layout.bytes());
  made.key += fmt::format(" {} {}", layout.shape, layout.strides);
  operand->set_dim(layout.shape).set_stride(layout.strides).set_uid(std::ssize(made.bytes));
  return operand;
}

Layout channels_last(DType dtype, Index count, Index channels, Shape shape) {
  shape.insert(shape.begin(), count);
  shape.push_back(channels);
  Layout layout = Layout::contiguous(dtype, shape);
  for (Shape* axes : {&layout.shape, &layout.strides}) {
    std::rotate(axes->begin() + 1, axes->end() - 1, axes->end());
  }
  return layout;
}

/// With one entry along each axis that it does not vary along.
Layout mask_of(const DenseAttention& op) {
  Layout layout{op.dtype, {op.batches, op.heads, op.queries, op.keys}, {0, 0, 0, 1}};
  Index span = round_up(op.keys, pack);
  for (int axis = 2; axis >= 0; --axis) {
    const Index stride = op.of_mask.at(axis);
    if (stride == 0) layout.shape[axis] = 1;
    layout.strides[axis] = stride == 0 ? span : stride;
    span = std::max(span, layout.shape[axis] * layout.strides[axis]);
  }
  return layout;
}

}  // namespace

OpGraph graph_of(const Convolution& op, Options options) {
  std::vector<Slide> slides = op.slides;
  if (slides.size() == 1) slides.insert(slides.begin(), {1, 1, 1, 1, 0, 0, 1});
  const auto layout = [&](Index count, Index channels, Index Slide::* part) {
    return channels_last(op.dtype, count, channels, shape_of(slides, part));
  };
  const auto form = fe::graph::Conv_fprop_attributes()
                        .set_pre_padding(shape_of(slides, &Slide::before))
                        .set_post_padding(shape_of(slides, &Slide::after))
                        .set_stride(shape_of(slides, &Slide::stride))
                        .set_dilation(shape_of(slides, &Slide::dilation));
  OpGraph made =
      new_graph(op.dtype, fmt::format("convolution {} {} {} {} {} {}", form.get_pre_padding(),
                                      form.get_post_padding(), form.get_stride(),
                                      form.get_dilation(), op.has_addend, op.relu));
  made.allows_tensor_cores = is_16_bit(op.dtype) || options.tf32;
  fe::graph::Graph& graph = *made.graph;
  const Layout output = layout(op.batches, op.filters, &Slide::output);
  const Operand image = in_memory(made, layout(op.batches, op.channels, &Slide::input));
  Operand y = graph.conv_fprop(
      image, in_memory(made, layout(op.filters, op.channels / op.groups, &Slide::size)), form);

  // Its precompiled engines know this order: the addend, the bias, ReLU.
  const auto with_mode = [&](fe::PointwiseMode_t mode) {
    y->set_dim(output.shape).set_stride(output.strides);
    return fe::graph::Pointwise_attributes().set_mode(mode);
  };
  const auto add = [&](const Layout& term) {
    y = graph.pointwise(y, in_memory(made, term), with_mode(fe::PointwiseMode_t::ADD));
  };
  if (op.has_addend) add(output);
  if (op.has_bias) add(channels_last(op.dtype, 1, op.filters, Shape(slides.size(), 1)));
  if (op.relu) y = graph.pointwise(y, with_mode(fe::PointwiseMode_t::RELU_FWD));
  in_memory(made, output, y);
  return made;
}

OpGraph graph_of(const DenseAttention& op) {
  const auto heads = [&](Index rows, Index width, HeadStrides strides) -> Layout {
    return {op.dtype, {op.batches, op.heads, rows, width}, {strides[0], strides[1], strides[2], 1}};
  };
  OpGraph made = new_graph(op.dtype, fmt::format("attention {}", op.scale));
  const Operand queries = in_memory(made, heads(op.queries, op.depth, op.of_queries));
  const Operand keys = in_memory(made, heads(op.keys, op.depth, op.of_keys));
  const Operand values = in_memory(made, heads(op.keys, op.width, op.of_values));
  auto form = fe::graph::SDPA_attributes().set_generate_stats(false).set_attn_scale(op.scale);
  if (op.has_mask) form.set_bias(in_memory(made, mask_of(op)));
  in_memory(made, heads(op.queries, op.width, op.of_output()),
            made.graph->sdpa(queries, keys, values, form).front());
  return made;
}

}  // namespace vicinal::dnn
