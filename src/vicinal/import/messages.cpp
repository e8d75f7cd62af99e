// Finds the message passing of exported GNNs, and gives it back to our SpMM or to a region.
#include "vicinal/import/messages.hpp"

#include <algorithm>

#include "vicinal/import/edge_formula.hpp"

namespace vicinal::imported {
namespace {

enum Axis : std::uint8_t { edge_axis, column_axis };

/// Weights that differ between heads are found by dividing a column by the heads' width.
Index heads_of(const Array& updates) {
  const Sketch sketch(updates);
  const Index width = updates.shape()[1];
  for (const Expr part : Sketch::parts_of(sketch.value())) {
    if (part.made().code != Code::quotient || part.a() != sketch.place()[1]) continue;
    const Index span = part.b().known().value_or(1);
    if (width % span == 0) return width / span;
  }
  return 1;
}

/// A message is the product of these.
class Factors {
 public:
  explicit Factors(const Array& updates) : sketch(updates) { collect(sketch.value(), false); }

  /// The index by which the rows are gathered: the last that they check.
  std::optional<Expr> source(Index targets) const {
    if (!rows || divides_rows) return std::nullopt;
    for (const Expr part : Sketch::parts_of(*rows)) {
      if (part.made().code != Code::check) continue;
      const std::vector<bool> varies = sketch.axes_of(part);
      if (varies[edge_axis] && !varies[column_axis]) return part;
    }
    // Messages that had to be stored, such as an MLP's, are their own sources. Narrower ones are
    // mostly a softmax's terms, which will never run.
    constexpr Index least_width = 16;
    if (Sketch::is_load(unrounded(*rows)) && sketch.view_at(unrounded(*rows)) &&
        sketch.shape()[column_axis] >= least_width && sketch.shape()[edge_axis] > targets) {
      return sketch.place()[edge_axis];
    }
    return std::nullopt;
  }

  Sketch sketch;
  std::optional<Expr> rows;  ///< all that varies along the columns
  bool divides_rows = false;
  std::vector<Expr> above;
  std::vector<Expr> below;

 private:
  void collect(Expr given, bool is_below) {
    // A rounding of the rows themselves is part of them.
    const Expr value = unrounded(given);
    const Code code = value.made().code;
    if (code == Code::multiply || code == Code::divide) {
      collect(value.a(), is_below);
      collect(value.b(), is_below != (code == Code::divide));
    } else if (sketch.axes_of(value)[column_axis]) {
      rows = rows ? *rows * given : given;
      divides_rows |= is_below;
    } else {
      (is_below ? below : above).push_back(given);
    }
  }
};

/// Empty if it is 1 for all edges.
Array weights_of(const Factors& factors, Expr model) {
  if (factors.above.empty() && factors.below.empty()) return {};
  Expr weight = like(model, 1);
  for (const Expr factor : factors.above) weight = weight * factor;
  for (const Expr factor : factors.below) weight = weight / factor;
  const Sketch& sketch = factors.sketch;
  return sketch.array(weight, DType::float32, {sketch.shape()[edge_axis]}, {sketch.place()[0]});
}

/// The scatter's start values, joined with what arrived.
Array onto_data(const Scatter& scatter, const KeptGraph& graph, const Array& arrived) {
  if (scatter.join == Join::sum) return is_zero(scatter.data) ? arrived : arrived + scatter.data;
  return map({scatter.data, arrived, in_degrees(graph)}, arrived.dtype(),
             [code = code_of(scatter.join)](std::span<const Expr> of) {
               return select(of[2] > 0, apply(code, of[0], of[1]), of[0]);
             });
}

/// Empty unless each message is a source's row times a number.
Array as_spmm(const Scatter& scatter) {
  const Factors factors(scatter.updates);
  const Sketch& sketch = factors.sketch;
  const std::optional<Expr> source = factors.source(std::max<Index>(scatter.data.shape()[0], 1));
  const Expr gathered = factors.rows.value_or(Expr());
  if (!source || sketch.stage() == nullptr || sketch.axes_of(gathered, *source)[edge_axis]) {
    return {};
  }
  const Shape shape{source->range().most + 1, sketch.shape()[column_axis]};
  const std::optional<KeptGraph> graph = keep_graph(
      *sketch.stage(),
      sketch.array(*source, DType::int64, scatter.targets.shape(), {sketch.place()[edge_axis]}),
      scatter.targets, shape[0], scatter.data.shape()[0]);
  if (!graph) return {};
  const Array rows =
      sketch.array(gathered, sketch.dtype(), shape, {*source, sketch.place()[column_axis]});
  return onto_data(scatter, *graph,
                   aggregate(*graph, rows, weights_of(factors, gathered), scatter.join));
}

}  // namespace

Array as_message_passing(const Scatter& scatter) {
  const Index width = scatter.data.shape()[1];
  if (!is_float(scatter.data.dtype()) || scatter.join == Join::none ||
      scatter.join == Join::product || width < 2 || scatter.updates.size() == 0) {
    return {};
  }
  const Index heads = heads_of(scatter.updates);
  EdgeFormula formula(scatter,
                      scatter.updates.reshape({scatter.targets.size(), heads, width / heads}));
  if (Array sums = formula.needs_a_region() ? Array() : as_spmm(scatter)) return sums;
  const std::optional<KeptGraph> graph = formula.keep_graph(scatter.data.shape()[0]);
  const Array arrived = graph ? formula.reduced(*graph, scatter.join) : Array();
  return graph && arrived ? with_origin(onto_data(scatter, *graph, arrived), scatter) : Array();
}

}  // namespace vicinal::imported
