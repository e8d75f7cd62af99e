#include "vicinal/runtime/lower.hpp"

#include "vicinal/core/error.hpp"

namespace vicinal {

Op lower(const ir::Step& step, Bindings& bindings) {
  if (const auto* opaque = step.as<Opaque>()) return opaque->op;
  for (const auto family : {lower_graph, lower_dense, lower_groups, lower_training}) {
    if (std::optional<Op> op = family(step, bindings)) return std::move(*op);
  }
  throw InputError("no kernel runs " + step.primitive->name());
}

Cost elementwise_cost(const Bindings& bindings, ir::Value matrix, Index flops, Index passes) {
  const Index size = bindings.counts()[matrix.rows()] * matrix.width();
  return {.flops = flops * size, .bytes = passes * size * size_of(matrix.dtype())};
}

Dropout dropout_of(const Bindings& bindings, const DropoutRate& dropout, ir::Rows rows) {
  if (dropout.rate == 0) return {};
  return {dropout.rate,
          dropout.key,
          bindings.step().data<Index>(),
          bindings.ids(rows).data<NodeId>(),
          0,
          dropout.is_in_gate};
}

}  // namespace vicinal
