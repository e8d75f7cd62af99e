// Products, copies, and sums over rows and ranks.
#include "vicinal/core/error.hpp"
#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/kernels/matmul/joined.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/reduce/reduce.hpp"
#include "vicinal/kernels/sample/lists.hpp"
#include "vicinal/runtime/lower.hpp"

namespace vicinal {
namespace {

Op factor_product(const ir::Step& step, const ir::Matmul& product, const Bindings& bindings) {
  const auto factor = bindings.factor(step.inputs[0]);
  if (!factor) throw InputError("a program was bound without its sparse or streamed input");
  const ProductForm form{step.inputs[1].width(), product.transposes.left,
                         step.inputs[0].function().options().allows_tf32};
  return {.name = factor->name(),
          .cost = factor->cost(form),
          .workspace_bytes = factor->workspace_bytes(form.width),
          .plan = [=, mask = dropout_of(bindings, product.dropout, step.inputs[0].rows())](
                      const Operands& at) {
            const ConstantProduct op{form.transposed, mask,        at.input(1),
                                     at.output(),     at.epilogue, form.tf32};
            return [factor, work = factor->plan(op, at.workspace)] { work(); };
          }};
}

Op dense_product(const ir::Step& step, Transposes transposes, const Bindings& bindings) {
  const ir::Value left = step.inputs[0];
  const ir::Value output = step.outputs[0];
  const ir::RowCounts& counts = bindings.counts();
  const MatmulSize size{counts[output.rows()], output.width(),
                        transposes.left ? counts[left.rows()] : left.width()};
  const bool tf32 = left.function().options().allows_tf32;
  Context& context = bindings.context();
  const bool has_term = step.has_second_term();
  const bool has_addend = step.has_addend();
  const bool sums = step.sums_columns();
  const Index depth = size.depth + (has_term ? step.inputs[2].width() : 0);
  Cost cost = matmul_cost(context, {size.rows, size.columns, depth}, left.dtype(), tf32);
  if (has_addend) cost.bytes += elementwise_cost(bindings, output, 0, 1).bytes;
  return {
      .name = has_term     ? "matmul + matmul"
              : has_addend ? "matmul + add"
                           : "matmul",
      .cost = cost,
      .workspace_bytes =
          std::max({matmul_workspace_bytes(context, size),
                    matmul_workspace_bytes(
                        context, {size.rows, size.columns, has_term ? depth - size.depth : depth}),
                    sums ? column_sum_workspace_bytes(size.rows, size.columns) : 0}),
      .plan = [=, &context](const Operands& at) {
        JoinedProduct op{{at.input(0), at.input(1), at.output(), transposes, at.epilogue, tf32}};
        if (has_term) op.term = {at.input(2), at.input(3)};
        if (has_addend) op.addend = at.input(2);
        if (sums) op.column_sums = at.outputs[1].data<float>();
        op.loss = at.loss;
        return plan(context, op, at.workspace);
      }};
}

Op copy_op(const ir::Step& step, const Bindings& bindings) {
  return {.name = step.as<ir::Epilogue>() != nullptr ? "pointwise" : "cast",
          .cost = elementwise_cost(bindings, step.outputs[0], 1, 2),
          .plan = [&context = bindings.context()](const Operands& at) {
            const Pointwise copy{at.input(0), at.output(), at.epilogue};
            return [&context, copy] { run(context, copy); };
          }};
}

Op take_and_drop(const ir::Step& step, const Bindings& bindings) {
  return {.name = "take rows",
          .cost = elementwise_cost(bindings, step.outputs[0], 1, 2),
          .plan = [&context = bindings.context(),
                   ids = bindings.ids(step.inputs[0].rows())](const Operands& at) {
            TakeRows take = TakeRows::between(at.inputs[0], ids, at.outputs[0]);
            take.dropout = at.epilogue.dropout;
            return [&context, take] { run(context, take); };
          }};
}

Op move_rows(const ir::Step& step, const ir::MoveRows& move, const Bindings& bindings) {
  return {.name = move.name(),
          .cost = elementwise_cost(bindings, step.outputs[0], 0, 2),
          .plan = [&context = bindings.context(), first = move.first,
                   pads = move.pads](const Operands& at) {
            const AnyMatrix from = at.input(0);
            const AnyMatrix to = at.output();
            const Pointwise copy{pads ? from : rows_of(from, first, to.rows),
                                 pads ? rows_of(to, first, from.rows) : to};
            const Storage all{at.outputs[0].storage().data, to.rows * to.stride_bytes,
                              context.device()};
            return [&context, copy, pads, all] {
              if (pads) context.fill(all, std::byte{0});
              run(context, copy);
            };
          }};
}

Op column_sum(const ir::Step& step, const Bindings& bindings) {
  const ir::Value input = step.inputs[0];
  return {
      .name = "column sum",
      .cost = elementwise_cost(bindings, input, std::ssize(step.inputs), 1),
      .workspace_bytes = column_sum_workspace_bytes(bindings.counts()[input.rows()], input.width()),
      .plan = [&context = bindings.context()](const Operands& at) {
        const ColumnSum sum{{at.input(0), at.optional_input(1)}, at.outputs[0].data<float>()};
        return [&context, sum, workspace = at.workspace] { run(context, sum, workspace); };
      }};
}

/// Tensors like these, one after another in a vector.
std::vector<Tensor> parts_of(const Tensor& packed, std::span<const Tensor> like) {
  std::vector<Tensor> parts;
  for (Index first = 0; const Tensor& each : like) {
    parts.push_back(packed.slice(0, first, each.size()).reshape(each.shape()));
    first += each.size();
  }
  return parts;
}

void copy_each(Context& context, std::span<const Tensor> to, std::span<const Tensor> from) {
  for (std::size_t i = 0; i < to.size(); ++i) context.queue_copy(to[i], from[i]);
}

Tensor as_vector(const Storage& storage, Index size) {
  return {storage, Layout::contiguous(DType::float32, {size})};
}

Cost sum_cost(Index floats) {
  return {.flops = floats, .bytes = 2 * floats * Index{sizeof(float)}};
}

Op start_all_reduce(const ir::Step& step, const Bindings& bindings) {
  const Index total = step.outputs[0].width();
  return {.name = step.primitive->name(),
          .cost = sum_cost(total),
          .communicates = true,
          .plan = [communicator = bindings.communicator(), total](const Operands& at) {
            const Tensor packed = as_vector(at.outputs[0].storage(), total);
            return [communicator, at, packed, parts = parts_of(packed, at.inputs)] {
              copy_each(communicator->context(), parts, at.inputs);
              communicator->start_all_reduce(packed);
            };
          }};
}

Op all_reduce(const ir::Step& step, const Bindings& bindings) {
  const bool has_started = ir::made_by<ir::StartAllReduce>(step.inputs.back()) != nullptr;
  const std::size_t late = step.inputs.size() - (has_started ? 1 : 0);
  Index total = 0;
  for (const ir::Value value : std::span(step.inputs).first(late)) {
    total += bindings.counts()[value.rows()] * value.width();
  }
  Op op{.name = "all-reduce",
        .cost = sum_cost(total),
        .workspace_bytes = total * Index{sizeof(float)},
        .communicates = true};
  op.plan = [communicator = bindings.communicator(), total, late](const Operands& at) {
    const Tensor packed = as_vector(at.workspace, total);
    std::vector<Tensor> parts = parts_of(packed, std::span(at.inputs).first(late));
    const Tensor& started = at.inputs.back();
    std::ranges::copy(
        parts_of(as_vector(started.storage(), started.size()), std::span(at.outputs).subspan(late)),
        std::back_inserter(parts));
    return [communicator, at, packed, parts, late] {
      copy_each(communicator->context(), std::span(parts).first(late), at.inputs);
      communicator->all_reduce(packed);
      copy_each(communicator->context(), at.outputs, parts);
    };
  };
  return op;
}

}  // namespace

std::optional<Op> lower_dense(const ir::Step& step, Bindings& bindings) {
  if (const auto* product = step.as<ir::Matmul>()) {
    return step.inputs[0].is_factor() ? factor_product(step, *product, bindings)
                                      : dense_product(step, product->transposes, bindings);
  }
  if (step.only_drops() && bindings.whole_of(step.inputs[0])) return take_and_drop(step, bindings);
  if (step.as<ir::Epilogue>() != nullptr || step.as<ir::Elementwise>() != nullptr) {
    return copy_op(step, bindings);
  }
  if (const auto* move = step.as<ir::MoveRows>()) return move_rows(step, *move, bindings);
  if (step.as<ir::SumRows>() != nullptr) return column_sum(step, bindings);
  if (step.as<ir::StartAllReduce>() != nullptr) return start_all_reduce(step, bindings);
  if (step.as<ir::AllReduce>() != nullptr) return all_reduce(step, bindings);
  return std::nullopt;
}

}  // namespace vicinal
