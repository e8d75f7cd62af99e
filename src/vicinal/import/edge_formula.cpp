#include "vicinal/import/edge_formula.hpp"

#include <algorithm>

#include "vicinal/import/epilogue.hpp"
#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/ops.hpp"
#include "vicinal/ir/region.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::imported {
namespace {

bool has_code(Expr value, Code code) {
  return value.made().code == code;
}

/// Other than through `but`.
bool varies_with(Expr value, Expr variable, Expr but = {}) {
  return !variable.known() && std::ranges::count(Sketch::parts_of(value, but), variable) > 0;
}

bool has_total(Expr value) {
  return std::ranges::any_of(Sketch::parts_of(value),
                             [](Expr part) { return has_code(part, Code::total); });
}

template <Code code>
Expr as_it_is(Expr a, Expr b) {
  return code <= Code::with_sign ? apply(code, a, b) : apply(code, a);
}

/// Null if it is no arithmetic on floats. The rewrites know the first four.
const ir::ElementwiseRule* rule_of(Code code) {
  if (code == Code::add) return &ir::rules::add;
  if (code == Code::subtract) return &ir::rules::subtract;
  if (code == Code::multiply) return &ir::rules::multiply;
  if (code == Code::divide) return &ir::rules::divide;
#define VICINAL_RULE_OF(name, ...) {Code::name, {#name, as_it_is<Code::name>}},
  static const std::map<Code, ir::ElementwiseRule> rules{
      VICINAL_CODES_OF_ANY_NUMBER(VICINAL_RULE_OF) VICINAL_CODES_OF_REALS(VICINAL_RULE_OF)};
#undef VICINAL_RULE_OF
  return rules.contains(code) ? &rules.at(code) : nullptr;
}

/// An index of each edge that picks rows, and preferably of as many as the targets are.
Expr source_in(const Sketch& sketch, Expr target) {
  Expr source;
  for (const Expr load : sketch.loads()) {
    if (!is_real(load.type()) || !varies_with(load, sketch.place()[2])) continue;
    for (const auto& term : ir::Sum::of(load.a()).terms) {
      const Expr index = load.operand(term.first);
      if (index == target || !has_code(index, Code::check) ||
          sketch.axes_of(index) != std::vector{true, false, false}) {
        continue;
      }
      if (source.builder == nullptr || index.range() == target.range()) source = index;
    }
  }
  return source;
}

template <class Origin>
const Origin* origin_of(const Sketch& sketch, Expr load) {
  const Buffer& held = sketch.memory_of(load)->buffer();
  return held.value ? held.stage->origin<Origin>(held.value) : nullptr;
}

/// Whether the product gives each of the sketch's edges its row, from a few features.
bool is_map_of_features(const Product* made, const Sketch& sketch) {
  const Shape& shape = sketch.shape();
  return made != nullptr && made->left.rank() == 2 && made->left.shape()[0] == shape[0] &&
         made->right.shape()[1] == shape[1] * shape[2] &&
         made->right.shape()[0] <= EdgeFormula::most_features;
}

bool maps_features(const Sketch& sketch) {
  return std::ranges::any_of(sketch.loads(), [&](Expr load) {
    return is_map_of_features(origin_of<Product>(sketch, load), sketch);
  });
}

}  // namespace

EdgeFormula::EdgeFormula(const Scatter& scatter, const Array& updates)
    : sketch_(updates, /*sees_through=*/true),
      targets_(scatter.targets),
      target_(targets_.at(sketch_.place().part(0, 1))),
      source_(source_in(sketch_, target_)) {
  // A region spares storing a map of the edge's features, so it is worth a graph of self loops.
  if (source_.builder == nullptr && maps_features(sketch_) &&
      target_.range().lies_in({0, scatter.data.shape()[0] - 1})) {
    source_ = target_;
  }
}

bool EdgeFormula::needs_a_region() const {
  if (source_.builder != nullptr && source_ == target_) return true;
  return std::ranges::any_of(Sketch::parts_of(sketch_.value()),
                             [&](Expr part) { return logits_of(part).has_value(); });
}

// A softmax is exp(logit - peak[target]) / (sum[target] + tiny), where the peak and the sum are
// scatters of their own.
std::optional<Expr> EdgeFormula::logits_of(Expr weight) const {
  constexpr double tiny = 1e-12;
  if (!has_code(weight, Code::divide)) return std::nullopt;
  const Expr power = unrounded(weight.a());
  Expr sum = unrounded(weight.b());
  if (has_code(sum, Code::add) && std::abs(sum.b().known_real().value_or(1)) <= tiny) sum = sum.a();
  if (!has_code(power, Code::exp) || !has_code(unrounded(power.a()), Code::subtract)) {
    return std::nullopt;
  }
  const Expr lowered = unrounded(power.a());
  const Expr logit = unrounded(lowered.a());
  if (!joins(sum, power, Join::sum) || !joins(lowered.b(), logit, Join::max)) return std::nullopt;
  return logit;
}

/// Whether `value` is `term` joined over the edges into this edge's target.
bool EdgeFormula::joins(Expr value, Expr term, Join join) const {
  value = unrounded(value);
  const Scatter* made = Sketch::is_load(value) ? origin_of<Scatter>(sketch_, value) : nullptr;
  if (made == nullptr || made->join != join || made->targets.size() != targets_.size() ||
      (join == Join::sum && !is_zero(made->data))) {
    return false;
  }
  const Place edge = sketch_.place().part(0, 1);
  const Index width = made->updates.shape()[1];
  const Expr column = value.a() - target_ * width;
  return column.range().lies_in({0, width - 1}) && !varies_with(column, edge[0]) &&
         made->targets.at(edge) == target_ &&
         unrounded(made->updates.at(edge.of({edge[0], column}))) == term;
}

std::optional<KeptGraph> EdgeFormula::keep_graph(Index target_count) const {
  if (source_.builder == nullptr || sketch_.stage() == nullptr) return std::nullopt;
  return imported::keep_graph(
      *sketch_.stage(),
      sketch_.array(source_, DType::int64, targets_.shape(), {sketch_.place()[0]}), targets_,
      source_.range().most + 1, target_count);
}

Array EdgeFormula::reduced(const KeptGraph& graph, Join join) {
  graph_ = graph;
  const Shape& shape = sketch_.shape();
  Value messages = on_edges(sketch_.value(), sketch_.place()[2]);
  // The rewrites and the compiler may add a few of their own.
  if (!fits_ || arguments_ > ir::Region::most_operands * 3 / 4) return {};
  if (messages.extent() != ir::Extent::column || messages.rows() != graph.edges.edges()) {
    messages = ir::broadcast(messages, {DType::float32, graph.edges.edges(), shape[1], shape[2]});
  }
  const Buffer made =
      as_buffer(graph, ir::segment_reduce(graph.edges, End::target, join, messages));
  const Array rows(made, {graph.topology().targets(), shape[1] * shape[2]});
  return rows.memory()->may_hold(sketch_.dtype())
             ? Array(rows.memory(), sketch_.dtype(), rows.shape())
             : cast(rows, sketch_.dtype());
}

/// `channel` is what runs along a head: the updates' last axis, or the steps of a sum.
Value EdgeFormula::on_edges(Expr value, Expr channel) {
  value = unrounded(value);
  if (const auto number = value.known_real()) {
    ++arguments_;
    return ir::number(*graph_.edges.function, static_cast<float>(*number));
  }
  const std::pair key(value.place, channel.place);
  if (!known_.contains(key)) known_[key] = written(value, channel);
  return known_[key];
}

Value EdgeFormula::written(Expr value, Expr channel) {
  const ir::GraphRef graph = graph_.edges;
  const Expr edge = sketch_.place()[0];
  const auto of = [&](Expr part) { return on_edges(part, channel); };
  if (!has_total(value)) {
    if (!varies_with(value, edge)) return operand(value, channel, {}, {});
    for (const auto& [node, end] :
         {std::pair(source_, End::source), std::pair(target_, End::target)}) {
      if (varies_with(value, edge, node)) continue;
      return ir::gather(graph, end, operand(value, channel, node, ir::rows_at(graph, end)));
    }
  }
  if (const std::optional<Expr> logits = logits_of(value)) {
    const Value own = of(*logits);
    if (own.rows() == graph.edges()) return ir::segment_softmax(graph, own);
  }
  const Code code = value.made().code;
  if (const ir::ElementwiseRule* rule = rule_of(code)) {
    if (code > Code::with_sign) return ir::elementwise(*rule, {of(value.a())});
    return ir::elementwise(*rule, {of(value.a()), of(value.b())});
  }
  if (code == Code::select) return chosen(value, channel);
  if (code == Code::convert && value.a().type() == Number::i64 &&
      value.a().range().lies_in({0, 1})) {
    return condition(value.a(), channel);
  }
  if (code == Code::total) {
    const Index channels = sketch_.shape()[2];
    const Value terms = on_edges(value.a(), sketch_.kernel().counter(Code::step, channels));
    fits_ &= terms.extent() == ir::Extent::column;
    return fits_ ? ir::sum_channels(terms) : terms;
  }
  const Value made = code == Code::load ? loaded(value, channel) : Value();
  return made ? made : operand(value, channel, edge, graph.edges());
}

Value EdgeFormula::chosen(Expr choice, Expr channel) {
  ++arguments_;
  const Expr yes = choice.b();
  const Expr no = choice.operand(choice.made().c);
  const auto slope = has_code(yes, Code::multiply) ? yes.b().known_real() : std::nullopt;
  if (slope && choice == select(no < 0, no * *slope, no)) {
    return ir::leaky_relu(on_edges(no, channel), static_cast<float>(*slope));
  }
  const Value test = condition(choice.a(), channel);
  return ir::where_positive(on_edges(yes, channel), test) +
         ir::where_positive(on_edges(no, channel), 1 - test);
}

/// Absent unless it is a sum over a head's channels, or a map of a few features of the edge.
Value EdgeFormula::loaded(Expr load, Expr channel) {
  const Place& place = sketch_.place();
  const Shape& shape = sketch_.shape();
  Kernel& kernel = sketch_.kernel();
  if (const auto* sum = origin_of<Fold>(sketch_, load)) {
    if (!sum->is_plain_sum || sum->loop.steps != shape[2] || varies_with(load.a(), channel)) {
      return {};
    }
    return on_edges(sum->at(kernel, load.a()), channel);
  }
  const auto* made = origin_of<Product>(sketch_, load);
  const Index width = shape[1] * shape[2];
  const Expr column = place[1] * shape[2] + channel;
  if (!is_map_of_features(made, sketch_) || load.a() != place[0] * width + column) return {};
  const auto matrix = [&](const Array& array, ir::Rows rows) {
    ++arguments_;
    return viewed_as(graph_, cast(array, DType::float32).buffer(),
                     ir::Type::matrix(rows, array.shape()[1]));
  };
  const LinearEpilogue& after = made->epilogue;
  const Value weights = matrix(widened(made->right) * filled(DType::float32, {}, after.scale),
                               ir::Rows::fixed(made->right.shape()[0]));
  Value y =
      ir::split_heads(ir::matmul(matrix(made->left, graph_.edges.edges()), weights), shape[1]);
  if (after.addend) y = y + on_edges(kernel.load(after.addend, load.a()), channel);
  if (after.bias) y = y + on_edges(after.bias.at(place.of({column})), channel);
  if (after.relu) y = ir::relu(y);
  return std::isfinite(after.ceiling) ? ir::minimum(y, after.ceiling) : y;
}

/// As 1 or 0.
Value EdgeFormula::condition(Expr test, Expr channel) {
  const auto is_truth = [](Expr value) { return value.range().lies_in({0, 1}); };
  const Code code = test.made().code;
  if (code == Code::convert && test.a().type() == Number::f32 &&
      (has_code(test.a(), Code::less) || has_code(test.a(), Code::equal))) {
    return on_edges(test.a(), channel);
  }
  if (code >= Code::bit_and && code <= Code::bit_xor && is_truth(test.a()) && is_truth(test.b())) {
    const Value a = condition(test.a(), channel);
    const Value b = condition(test.b(), channel);
    if (code == Code::bit_xor) return ir::maximum(a, b) - a * b;
    return code == Code::bit_and ? a * b : ir::maximum(a, b);
  }
  const Expr real = convert(is_true(test), Number::f32);
  if (!varies_with(real, sketch_.place()[0])) return on_edges(real, channel);
  return operand(real, channel, sketch_.place()[0], graph_.edges.edges());
}

/// Stores it, with a row for each value of `row`, or just one without that.
Value EdgeFormula::operand(Expr value, Expr channel, Expr row, ir::Rows rows) {
  ++arguments_;
  fits_ &= !has_total(value);
  if (!fits_) value = like(value, 0);
  const Expr head = sketch_.place()[1];
  const Shape& whole = sketch_.shape();
  ir::Type type = varies_with(value, channel) ? ir::Type{DType::float32, rows, whole[1], whole[2]}
                  : varies_with(value, head)  ? ir::Type::per_head(rows, whole[1])
                                              : ir::Type::scalar(rows);
  const Index count = rows.is_one()                    ? 1
                      : rows == graph_.edges.edges()   ? whole[0]
                      : rows == graph_.edges.sources() ? graph_.topology().sources()
                                                       : graph_.topology().targets();
  const Array array =
      sketch_.array(value, DType::float32, {count, type.heads, type.channels},
                    {rows.is_one() ? sketch_.place().whole(0) : row, head, channel});
  // Rows that lie in 16 bits stay so.
  const DType held = graph_.stage->storage_for(sketch_.dtype());
  if (type.extent == ir::Extent::column && !rows.is_one() && Sketch::is_load(value) &&
      sketch_.memory_of(value)->form.dtype == held) {
    type.dtype = held;
  }
  return viewed_as(graph_, packed(array, type.dtype).memory->buffer(), type);
}

}  // namespace vicinal::imported
