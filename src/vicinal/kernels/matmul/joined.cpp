#include "vicinal/kernels/matmul/joined.hpp"

#include <utility>

#include "vicinal/kernels/matmul/tall.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/reduce/reduce.hpp"

namespace vicinal {
namespace {

Work in_turn(Work first, Work second) {
  return [first = std::move(first), second = std::move(second)] { first(), second(); };
}

Work plan_terms_apart(Context& context, JoinedProduct op, const Storage& workspace) {
  const Factors term = std::exchange(op.term, {});
  const Matmul first{term.left, term.right, op.output, op.transposes, {}, op.tf32};
  op.addend = op.output;
  return in_turn(plan(context, first, workspace), plan(context, op, workspace));
}

Work plan_sums_apart(Context& context, JoinedProduct op, const Storage& workspace) {
  const ColumnSum sum{{op.output}, std::exchange(op.column_sums, nullptr)};
  const Pointwise scaling{
      op.output, op.output, {.scales = std::exchange(op.epilogue.scales, nullptr)}};
  return in_turn(plan(context, op, workspace), [=, &context] {
    run(context, sum, workspace);
    if (!scaling.epilogue.empty()) run(context, scaling);
  });
}

}  // namespace

Work plan(Context& context, const JoinedProduct& op, const Storage& workspace) {
  if (!op.term.left && op.column_sums == nullptr && !op.loss) {
    return plan(context, static_cast<const Matmul&>(op), workspace);
  }
  if constexpr (cuda_built) {
    if (cuda::is_one_tall_product(context, op)) {
      return cuda::plan_tall_product(context, op, workspace);
    }
  }
  if (op.term.left) return plan_terms_apart(context, op, workspace);
  if (op.column_sums != nullptr) return plan_sums_apart(context, op, workspace);
  return in_turn(plan(context, static_cast<const Matmul&>(op), workspace),
                 [&context, loss = op.loss] { run(context, loss); });
}

}  // namespace vicinal
