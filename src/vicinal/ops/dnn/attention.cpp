// Attention is written out op by op, in the one form that cuDNN 9 takes for its fused kernels.
#include "vicinal/ops/dnn/graph.hpp"

namespace vicinal::dnn {
namespace {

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

Descriptor mapped(Graph& graph, cudnnPointwiseMode_t mode, const std::vector<Descriptor>& operands,
                  const Layout& layout) {
  Descriptor result = graph.passing(layout);
  graph.add_pointwise(mode, operands, result);
  return result;
}

Descriptor reduced(Graph& graph, cudnnReduceTensorOp_t join, const Descriptor& operand,
                   const Layout& layout) {
  Descriptor result = graph.passing(layout);
  const Descriptor form =
      Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
          .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, join)
          .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .finish();
  graph.ops.push_back(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                          .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, form)
                          .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, operand)
                          .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result)
                          .finish());
  return result;
}

void add_product(Graph& graph, const Descriptor& left, const Descriptor& right,
                 const Descriptor& result) {
  const Descriptor form =
      Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
          .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .finish();
  graph.ops.push_back(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                          .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, form)
                          .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, left)
                          .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, right)
                          .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result)
                          .finish());
}

Descriptor softmax_of(Graph& graph, const Descriptor& scores, const Layout& all, DType dtype) {
  Shape rows = all.shape;
  rows.back() = 1;
  const Layout by_row = Layout::contiguous(DType::float32, rows);
  const Descriptor peak = reduced(graph, CUDNN_REDUCE_TENSOR_MAX, scores, by_row);
  const Descriptor lowered = mapped(graph, CUDNN_POINTWISE_SUB, {scores, peak}, all);
  const Descriptor powers = mapped(graph, CUDNN_POINTWISE_EXP, {lowered}, all);
  const Descriptor sum = reduced(graph, CUDNN_REDUCE_TENSOR_ADD, powers, by_row);
  // Nothing reads the log-sum, but cuDNN does not know the graph without it.
  const Descriptor log_sum = mapped(graph, CUDNN_POINTWISE_LOG, {sum}, by_row);
  mapped(graph, CUDNN_POINTWISE_ADD, {peak, log_sum}, by_row);
  return mapped(graph, CUDNN_POINTWISE_DIV, {powers, sum}, {dtype, all.shape, all.strides});
}

}  // namespace

Graph graph_of(const DenseAttention& op) {
  const auto heads = [&](Index rows, Index width, HeadStrides strides) -> Layout {
    return {op.dtype, {op.batches, op.heads, rows, width}, {strides[0], strides[1], strides[2], 1}};
  };
  Layout transposed = heads(op.keys, op.depth, op.of_keys);
  for (Shape* axes : {&transposed.shape, &transposed.strides}) std::swap((*axes)[2], (*axes)[3]);

  Graph graph;
  const Descriptor queries = graph.in_memory(heads(op.queries, op.depth, op.of_queries));
  const Descriptor keys = graph.in_memory(transposed);
  const Descriptor values = graph.in_memory(heads(op.keys, op.width, op.of_values));
  std::optional<Descriptor> mask;
  if (op.has_mask) mask = graph.in_memory(mask_of(op));
  const Descriptor output = graph.in_memory(heads(op.queries, op.width, op.of_output()));

  const Layout all =
      Layout::contiguous(DType::float32, {op.batches, op.heads, op.queries, op.keys});
  Descriptor scores = graph.passing(all);
  add_product(graph, queries, keys, scores);
  scores = mapped(graph, CUDNN_POINTWISE_MUL, {scores, graph.by_value(op.scale)}, all);
  if (mask) scores = mapped(graph, CUDNN_POINTWISE_ADD, {scores, *mask}, all);
  add_product(graph, softmax_of(graph, scores, all, op.dtype), values, output);
  return graph;
}

}  // namespace vicinal::dnn
