#include <algorithm>
#include <utility>

#include "vicinal/ops/dnn/graph.hpp"

namespace vicinal::dnn {
namespace {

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

}  // namespace

Graph graph_of(const Convolution& op, Options options) {
  std::vector<Slide> slides = op.slides;
  if (slides.size() == 1) slides.insert(slides.begin(), {1, 1, 1, 1, 0, 0, 1});
  const auto layout = [&](Index count, Index channels, Index Slide::* part) {
    return channels_last(op.dtype, count, channels, shape_of(slides, part));
  };
  const Layout output = layout(op.batches, op.filters, &Slide::output);
  Graph graph{.allows_tensor_cores = is_narrow(op.dtype) || options.tf32};
  const Descriptor image = graph.in_memory(layout(op.batches, op.channels, &Slide::input));
  const Descriptor filters =
      graph.in_memory(layout(op.filters, op.channels / op.groups, &Slide::size));

  // Its precompiled engines know this order: the addend, the bias, ReLU.
  std::vector<Descriptor> terms;
  if (op.has_addend) terms.push_back(graph.in_memory(output));
  if (op.has_bias) {
    terms.push_back(
        graph.in_memory(channels_last(op.dtype, 1, op.filters, Shape(slides.size(), 1))));
  }
  const auto next_result = [&] {
    const bool is_last = graph.ops.size() == terms.size() + (op.relu ? 1 : 0);
    return is_last ? graph.in_memory(output)
                   : graph.passing({DType::float32, output.shape, output.strides});
  };
  Descriptor y = next_result();
  graph.ops.push_back(convolution_of(slides)
                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, image)
                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, filters)
                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y)
                          .finish());
  for (const Descriptor& term : terms) {
    const Descriptor x = std::exchange(y, next_result());
    graph.add_pointwise(CUDNN_POINTWISE_ADD, {x, term}, y);
  }
  if (op.relu) graph.add_pointwise(CUDNN_POINTWISE_RELU_FWD, {y}, next_result());
  return graph;
}

}  // namespace vicinal::dnn
