#include "vicinal/ops/dnn/graph.hpp"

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

template <class Make>
std::optional<Planned> unless_refused(const Library& library, const Make& make) try {
  return choose_engine(library, make());
} catch (const Refusal&) {
  return std::nullopt;
}

}  // namespace

Descriptor Graph::in_memory(const Layout& layout) {
  bytes.push_back(layout.bytes());
  return tensor_of(layout, std::ssize(bytes) - 1).finish();
}

Descriptor Graph::by_value(float value) {
  scalar = value;
  return tensor_of(Layout::contiguous(DType::float32, {1, 1, 1, 1}), std::ssize(bytes))
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
      .finish();
}

Descriptor Graph::passing(const Layout& layout) const {
  constexpr Index first_id = 100;
  return tensor_of(layout, first_id + std::ssize(ops))
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true)
      .finish();
}

void Graph::add_pointwise(cudnnPointwiseMode_t mode, const std::vector<Descriptor>& operands,
                          const Descriptor& result) {
  const Descriptor form =
      Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .finish();
  Descriptor op(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  op.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, form)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, operands[0])
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
  if (operands.size() > 1) op.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, operands[1]);
  ops.push_back(op.finish());
}

std::optional<Planned> Library::plan(const Convolution& op) const {
  return unless_refused(*this, [&] { return graph_of(op, options); });
}

std::optional<Planned> Library::plan(const DenseAttention& op) const {
  return unless_refused(*this, [&] { return graph_of(op); });
}

}  // namespace vicinal::dnn
