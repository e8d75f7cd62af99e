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

Op all_reduce(const ir::Step& step, const Bindings& bindings) {
  Index total = 0;
  for (const ir::Value value : step.inputs) {
    total += bindings.counts()[value.rows()] * value.width();
  }
  constexpr Index element = sizeof(float);
  Op op{.name = "all-reduce",
        .cost = {.flops = total, .bytes = 2 * total * element},
        .workspace_bytes = total * element,
        .communicates = true};
  op.plan = [communicator = bindings.communicator(), total](const Operands& at) {
    const Tensor packed(at.workspace, Layout::contiguous(DType::float32, {total}));
    std::vector<Tensor> parts;
    for (Index first = 0; const Tensor& input : at.inputs) {
      parts.push_back(packed.slice(0, first, input.size()).reshape(input.shape()));
      first += input.size();
    }
    return [communicator, at, packed, parts] {
      Context& context = communicator->context();
      for (std::size_t i = 0; i < parts.size(); ++i) context.queue_copy(parts[i], at.inputs[i]);
      communicator->all_reduce(packed);
      for (std::size_t i = 0; i < parts.size(); ++i) context.queue_copy(at.outputs[i], parts[i]);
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
  if (step.as<ir::AllReduce>() != nullptr) return all_reduce(step, bindings);
  return std::nullopt;
}

}  // namespace vicinal
