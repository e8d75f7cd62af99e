// Our ops as cuDNN's graphs. Its shapes have channels second, whatever their strides.
#include <algorithm>

#include "vicinal/ops/dnn/descriptor.hpp"

namespace vicinal::dnn {
namespace {

Descriptor tensor_of(const Layout& layout, Index id) {
  const cudnnDataType_t narrow =
      layout.dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           is_narrow(layout.dtype) ? narrow : CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, layout.strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 16);
}

Descriptor in_memory(Graph& graph, const Layout& layout) {
  graph.bytes.push_back(layout.bytes());
  return tensor_of(layout, std::ssize(graph.bytes) - 1).finish();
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

Descriptor convolution_of(const std::vector<Slide>& slides) {
  const Descriptor form =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(slides))
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, shape_of(slides, &Slide::before))
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, shape_of(slides, &Slide::after))
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, shape_of(slides, &Slide::dilation))
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, shape_of(slides, &Slide::stride))
          .finish();
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, form)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F);
}

Descriptor pointwise_of(cudnnPointwiseMode_t mode) {
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
           Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
               .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
               .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
               .finish());
}

template <class Make>
std::optional<Planned> unless_refused(const Library& library, const Make& make) try {
  return choose_engine(library, make());
} catch (const Refusal&) {
  return std::nullopt;
}

}  // namespace

Graph graph_of(const Convolution& op, Options options) {
  std::vector<Slide> slides = op.slides;
  if (slides.size() == 1) slides.insert(slides.begin(), {1, 1, 1, 1, 0, 0, 1});
  const auto layout = [&](Index count, Index channels, Index Slide::* part) {
    return channels_last(op.dtype, count, channels, shape_of(slides, part));
  };
  const Layout output = layout(op.batches, op.filters, &Slide::output);
  Graph graph{.allows_tensor_cores = is_narrow(op.dtype) || options.tf32};
  Descriptor last = convolution_of(slides);
  last.set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
           in_memory(graph, layout(op.batches, op.channels, &Slide::input)));
  last.set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
           in_memory(graph, layout(op.filters, op.channels / op.groups, &Slide::size)));

  const auto end_last = [&](const Descriptor& result) {
    last.set(graph.ops.empty() ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y
                               : CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
             result);
    graph.ops.push_back(last.finish());
  };
  const auto then = [&](cudnnPointwiseMode_t mode) -> Descriptor& {
    constexpr Index first_id = 100;
    const Descriptor between =
        tensor_of({DType::float32, output.shape, output.strides}, first_id + std::ssize(graph.ops))
            .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true)
            .finish();
    end_last(between);
    return last = pointwise_of(mode).set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, between);
  };
  // Its precompiled engines know this order.
  if (op.has_addend) {
    then(CUDNN_POINTWISE_ADD).set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, in_memory(graph, output));
  }
  if (op.has_bias) {
    const Layout bias = channels_last(op.dtype, 1, op.filters, Shape(slides.size(), 1));
    then(CUDNN_POINTWISE_ADD).set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, in_memory(graph, bias));
  }
  if (op.relu) then(CUDNN_POINTWISE_RELU_FWD);
  end_last(in_memory(graph, output));
  return graph;
}

Graph graph_of([[maybe_unused]] const DenseAttention& op) {
#if CUDNN_VERSION >= 91301
  Graph graph{.scalar = op.scale};
  Descriptor whole(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
  const auto add = [&](Descriptor::Name name, Index rows, Index width, HeadStrides strides) {
    whole.set(name, in_memory(graph, {op.dtype,
                                      {op.batches, op.heads, rows, width},
                                      {strides[0], strides[1], strides[2], 1}}));
  };
  add(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, op.queries, op.depth, op.of_queries);
  add(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, op.keys, op.depth, op.of_keys);
  add(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, op.keys, op.width, op.of_values);
  add(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, op.queries, op.width, op.of_output());
  whole.set(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
            tensor_of(Layout::contiguous(DType::float32, {1, 1, 1, 1}), std::ssize(graph.bytes))
                .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
                .finish());
  graph.ops.push_back(whole.finish());
  return graph;
#else
  throw Refusal("attention needs cuDNN 9.13.1");
#endif
}

std::optional<Planned> Library::plan(const Convolution& op) const {
  return unless_refused(*this, [&] { return graph_of(op, options); });
}

std::optional<Planned> Library::plan(const DenseAttention& op) const {
  return unless_refused(*this, [&] { return graph_of(op); });
}

}  // namespace vicinal::dnn
