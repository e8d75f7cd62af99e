// A difference of gathered rows stays on the edges: the difference of their maps may lose its
// digits.
#include "vicinal/import/gathered.hpp"

#include <algorithm>
#include <set>

#include "vicinal/import/algorithms.hpp"
#include "vicinal/import/sketch.hpp"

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

}  // namespace vicinal::imported
