// Finds gather, scale and scatter, as exported GNNs have them, and gives them back to our kernels.
#include "vicinal/import/messages.hpp"

#include <algorithm>

#include "vicinal/import/graph_ops.hpp"
#include "vicinal/import/sketch.hpp"

namespace vicinal::imported {
namespace {

/// Of the updates, seen as [edge, head, column].
enum Axis : std::uint8_t { edge_axis, head_axis, column_axis };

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
  Factors(const Array& updates, bool sees_through) : sketch(updates, sees_through) {
    collect(sketch.value(), false);
  }

  /// A value that varies along edges only through `node`, as a matrix with a row for each node.
  Array of_nodes(Expr value, Expr node, DType dtype, Index width) const {
    if (sketch.axes_of(value, node)[edge_axis]) return {};
    const Index nodes = node.range().most + 1;
    const Place& place = sketch.place();
    const Shape shape{nodes, sketch.shape()[head_axis], width};
    return as_matrix(sketch.array(value, dtype, shape, {node, place[1], place[2]}), 1);
  }

  /// The index by which the rows are gathered: the last that they check.
  std::optional<Expr> source() const {
    if (!rows || divides_rows) return std::nullopt;
    for (const Expr part : Sketch::parts_of(*rows)) {
      if (part.made().code != Code::check) continue;
      const std::vector<bool> varies = sketch.axes_of(part);
      if (varies[edge_axis] && !varies[head_axis] && !varies[column_axis]) return part;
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

/// GAT's coefficients are exp(score - peak[target]) / (sum[target] + tiny), where the peak and the
/// sum are scatters of their own, and the score is leaky_relu(u[source] + t[target]).
class SoftmaxReader {
 public:
  SoftmaxReader(const Scatter& scatter, const Array& updates)
      : factors_(updates, /*sees_through=*/true),
        target_(scatter.targets.at(factors_.sketch.place().part(0, 1))) {}

  std::optional<AdditiveScores> read() const {
    const std::optional<Expr> source = factors_.source();
    if (!source || factors_.above.size() != 1 || factors_.below.size() != 1 ||
        target_.made().code != Code::check) {
      return std::nullopt;
    }
    const Expr power = unrounded(factors_.above[0]);
    Expr sum = unrounded(factors_.below[0]);
    constexpr double tiny = 1e-12;
    if (is(sum, Code::add) && std::abs(sum.b().known_real().value_or(1)) <= tiny) sum = sum.a();
    if (!is(power, Code::exp) || !is(unrounded(power.a()), Code::subtract)) return std::nullopt;
    const Expr lowered = unrounded(power.a());
    const Expr score = unrounded(lowered.a());
    if (!joins(sum, power, Join::sum) || !joins(lowered.b(), score, Join::max)) return std::nullopt;
    return scores_of(score, *source);
  }

 private:
  static bool is(Expr value, Code code) { return value.made().code == code; }

  /// Whether `value` is `term` joined over the edges into this edge's target.
  bool joins(Expr value, Expr term, Join join) const {
    const Sketch& sketch = factors_.sketch;
    value = unrounded(value);
    if (!Sketch::is_load(value)) return false;
    const Buffer& held = sketch.memory_of(value)->held;
    const Scatter* made = held.value ? held.stage->origin<Scatter>(held.value) : nullptr;
    const Place own = sketch.place().part(0, 2);
    const Shape shape = part_of(sketch.shape(), 0, 2);
    return made != nullptr && made->join == join && made->updates.shape() == shape &&
           (join == Join::max || is_zero(made->data)) &&
           value.a() == target_ * shape[head_axis] + own[head_axis] &&
           made->targets.at(own.part(0, 1)) == target_ && unrounded(made->updates.at(own)) == term;
  }

  std::optional<AdditiveScores> scores_of(Expr score, Expr source) const {
    if (!is(score, Code::select)) return std::nullopt;
    const Expr given = score.operand(score.made().c);
    const double slope = is(score.b(), Code::multiply) ? score.b().b().known_real().value_or(0) : 0;
    const Expr sum = unrounded(given);
    if (score != select(given < 0, given * slope, given) || !is(sum, Code::add)) {
      return std::nullopt;
    }
    for (const auto& [first, second] : {std::pair(sum.a(), sum.b()), std::pair(sum.b(), sum.a())}) {
      AdditiveScores scores{factors_.of_nodes(first, source, DType::float32, 1),
                            factors_.of_nodes(second, target_, DType::float32, 1), slope};
      if (scores.of_sources && scores.of_targets) return scores;
    }
    return std::nullopt;
  }

  Factors factors_;
  Expr target_;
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

}  // namespace

Array as_message_passing(const Scatter& scatter) {
  const DType dtype = scatter.data.dtype();
  const Index edges = scatter.targets.size();
  const Index width = scatter.data.shape()[1];
  if (!is_float(dtype) || scatter.join == Join::none || scatter.join == Join::product ||
      width < 2 || scatter.updates.size() == 0) {
    return {};
  }
  const Index heads = heads_of(scatter.updates);
  const Array updates = scatter.updates.reshape({edges, heads, width / heads});
  const Factors factors(updates, /*sees_through=*/false);
  const std::optional<Expr> source = factors.source();
  Stage* stage = factors.sketch.stage();
  if (!source || stage == nullptr) return {};
  const Expr gathered = factors.rows.value_or(Expr());
  const Array rows = factors.of_nodes(gathered, *source, dtype, width / heads);
  if (!rows) return {};
  const std::optional<AdditiveScores> scores =
      scatter.join == Join::sum ? SoftmaxReader(scatter, updates).read() : std::nullopt;
  if (!scores && heads > 1) return {};

  const std::optional<KeptGraph> graph = keep_graph(
      *stage, factors.sketch.array(*source, DType::int64, {edges}, {factors.sketch.place()[0]}),
      scatter.targets, rows.shape()[0], scatter.data.shape()[0]);
  if (!graph) return {};
  const Array joined = scores
                           ? attend(*graph, rows, *scores)
                           : aggregate(*graph, rows, weights_of(factors, gathered), scatter.join);
  if (scatter.join == Join::sum) return is_zero(scatter.data) ? joined : joined + scatter.data;
  return map({scatter.data, joined, in_degrees(*graph)}, dtype,
             [code = code_of(scatter.join)](std::span<const Expr> of) {
               return select(of[2] > 0, apply(code, of[0], of[1]), of[0]);
             });
}

}  // namespace vicinal::imported
