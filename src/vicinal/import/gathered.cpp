// A difference of gathered rows stays on the edges: the difference of their maps may lose its
// digits.
#include "vicinal/import/gathered.hpp"

#include <algorithm>
#include <set>

#include "vicinal/import/epilogue.hpp"

namespace vicinal::imported {
namespace {

Array product_before_gather(const Array& left, const Array& right) {
  const Sketch sketch(left);
  const Index rows = left.shape()[0];
  for (const Expr index : Sketch::parts_of(sketch.value())) {
    if (index.made().code != Code::check || sketch.axes_of(index)[1] ||
        sketch.axes_of(sketch.value(), index)[0]) {
      continue;
    }
    const Index nodes = index.b().known().value_or(0);
    if (nodes < 1 || nodes > rows / 2) break;
    const Array own = sketch.array(sketch.value(), left.dtype(), {nodes, left.shape()[1]},
                                   {index, sketch.place()[1]});
    return take(product(own, right), sketch.array(index, DType::int64, {rows}, {sketch.place()[0]}),
                0);
  }
  return {};
}

/// Null unless the array is all of one in float32, as it lies. Sums of 16 bits might overflow.
const Product* product_behind(const Array& rows) {
  const Sketch sketch = rows.absorb();
  const SharedMemory memory = sketch.whole_memory();
  if (!memory || sketch.has_checks() || memory->stage() == nullptr || memory->has_other_uses ||
      memory->form.dtype != DType::float32) {
    return nullptr;
  }
  const auto* made = memory->stage()->origin<Product>(memory->buffer().value);
  return made != nullptr && made->left.rank() == 2 && made->left.shape()[0] == rows.shape()[0]
             ? made
             : nullptr;
}

}  // namespace

Array as_product_of_gathered_rows(const Array& left, const Array& right) {
  const Sketch sketch(left);
  if (!sketch.has_checks() || !is_float(left.dtype())) return {};
  std::set<Index> ends{left.shape()[1]};
  for (const Expr part : Sketch::parts_of(sketch.value())) {
    if (part.made().code != Code::less || part.a() != sketch.place()[1]) continue;
    const Index end = part.b().known().value_or(0);
    if (end > 0 && end < left.shape()[1]) ends.insert(end);
  }
  Arrays terms;
  std::vector<std::pair<Array, Array>> others;
  for (Index first = 0; const Index end : ends) {
    const Array columns = slice(left, 1, first, end - first);
    const Array weights = slice(right, 0, first, end - first);
    if (const Array term = product_before_gather(columns, weights)) {
      terms.push_back(term);
    } else {
      others.emplace_back(columns, weights);
    }
    first = end;
  }
  if (terms.empty()) return {};
  for (const auto& [columns, weights] : others) terms.push_back(product(columns, weights));
  Array sum = terms.front();
  for (const Array& term : std::span(terms).subspan(1)) sum = sum + term;
  return sum;
}

Array as_product_of_sums(const Scatter& scatter) {
  const Index nodes = scatter.data.shape()[0];
  const Index edges = scatter.targets.size();
  if (scatter.join != Join::sum || scatter.data.dtype() != DType::float32 || nodes < 1 ||
      nodes > edges / 2) {
    return {};
  }
  const Product* const found = product_behind(scatter.updates);
  if (found == nullptr) return {};
  const auto [left, right, after] = *found;
  if (after.addend || after.relu || std::isfinite(after.ceiling)) return {};
  const auto summed = [&](const Array& rows) {
    return scatter_rows(
        {filled(DType::float32, {nodes, rows.shape()[1]}, 0), scatter.targets, rows, Join::sum});
  };
  Array sums = product(summed(left), right);
  if (after.scale != 1) sums = sums * filled(DType::float32, {}, after.scale);
  if (after.bias) sums = sums + summed(filled(DType::float32, {edges, 1}, 1)) * after.bias;
  return is_zero(scatter.data) ? sums : sums + scatter.data;
}

}  // namespace vicinal::imported
