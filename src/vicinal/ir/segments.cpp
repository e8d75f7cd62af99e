#include "vicinal/ir/segments.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/ops.hpp"

namespace vicinal::ir {
namespace {

Type with_rows(Value value, Rows rows) {
  Type type = value.type();
  type.rows = rows;
  type.array = {};
  return type;
}

void require_on_edges(std::string_view op, GraphRef graph, Value value) {
  if (value.rows() == graph.edges() && is_float(value.dtype())) return;
  refuse(op, fmt::format("floats on the graph's {}", graph.function->name_of(graph.edges())),
         {value});
}

/// At the messages. They are computed again to find those that equal the extreme.
Value extreme_gradient(const OnGraph& at, Value messages, Value extremes, Value gradient) {
  const Value hits = cast(equal(messages, gather(at.graph, at.end, extremes)), DType::float32);
  const Value ties = segment_reduce(at.graph, at.end, Join::sum, hits);
  const Value shares = cast(gradient, DType::float32) / maximum(ties, 1);
  return cast(where_positive(gather(at.graph, at.end, shares), hits), messages.dtype());
}

Value degree_of(GraphRef graph, bool is_weighted, bool is_of_larger) {
  return graph.function
      ->add({std::make_shared<Degree>(graph, is_weighted, is_of_larger), {}},
            {Type::scalar(graph.targets())})
      .front();
}

/// Of the edges that it has, and at least 1.
Value edge_count(GraphRef graph) {
  return maximum(degree_of(graph, false, false), 1);
}

/// Whether its sum over a sample already stands for the sum over all edges.
bool is_weighed(Value messages) {
  return is_made_by(rules::softmax, messages) || made_by<EdgeWeight>(messages) != nullptr ||
         (is_on_edges(messages) && std::ranges::any_of(messages.producer().inputs, is_weighed));
}

Value plain_sum(GraphRef graph, Value messages) {
  return segment_reduce(graph, End::target, Join::sum, messages);
}

/// Marks the gradient at an attention's logits with what it was made from.
class LogitGradient final : public Elementwise {
 public:
  LogitGradient(const Node& attention, Value gradient, Value expected)
      : Elementwise(rules::mark),
        logits_(attention.inputs[0]),
        messages_(attention.inputs[1]),
        gradient_(gradient),
        expected_(expected) {}

  /// Its sum at each target, times `slopes`. The output's gradient is the same on all those edges,
  /// so it leaves the sum, and the forward pass can take what remains.
  Value sum_times(GraphRef graph, Value slopes) const {
    const Value moved = softmax_sum(graph, logits_, messages_ * slopes);
    return sum_to(gradient_ * moved, expected_.type()) -
           expected_ * softmax_sum(graph, logits_, slopes);
  }

 private:
  Value logits_;
  Value messages_;
  Value gradient_;
  Value expected_;
};

bool reads_a_targets_row(Value value) {
  if (const auto* gathered = made_by<Gather>(value)) {
    return gathered->end == End::target && value.extent() == Extent::column;
  }
  return is_on_edges(value) && std::ranges::any_of(value.producer().inputs, reads_a_targets_row);
}

/// Absent unless the terms are the gradient at an attention's logits times other numbers.
Value sum_in_forward_pass(GraphRef graph, Value terms) {
  const LogitGradient* marked = nullptr;
  Value slopes;
  for (const Value factor : factors_of(terms)) {
    if (marked == nullptr && factor.type() == terms.type()) {
      marked = made_by<LogitGradient>(factor);
      if (marked != nullptr) continue;
    }
    slopes = times(slopes, factor);
  }
  const bool fits = marked != nullptr && slopes && slopes.type() == terms.type();
  return fits ? marked->sum_times(graph, slopes) : Value();
}

}  // namespace

std::string OnGraph::key() const {
  return fmt::format("{} {} {}", name(), graph.id, static_cast<int>(end));
}

bool is_stored_on_edges(Value value) {
  const bool is_view =
      made_by<Reshape>(value) != nullptr && !is_on_edges(value.producer().inputs.front());
  return is_on_edges(value) && (is_view || made_by<Input>(value) != nullptr);
}

Rows rows_at(GraphRef graph, End end) {
  return end == End::target ? graph.targets() : graph.sources();
}

GraphRef with_self_loops(GraphRef graph) {
  return graph.function->with_self_loops(graph);
}

Value edge_weight(GraphRef graph) {
  Function& function = *graph.function;
  if (!function.info(graph).is_weighted) return number(function, 1);
  return function
      .add({std::make_shared<EdgeWeight>(graph, End::target), {}}, {Type::scalar(graph.edges())})
      .front();
}

Value degree(GraphRef graph) {
  return degree_of(graph, false, graph.function->info(graph).coverage != Coverage::whole);
}

Value weighted_degree(GraphRef graph) {
  const GraphInfo& info = graph.function->info(graph);
  return degree_of(graph, info.is_weighted, info.coverage != Coverage::whole);
}

Value gather(GraphRef graph, End end, Value rows) {
  if (rows.rows() != rows_at(graph, end) || !is_float(rows.dtype())) {
    refuse(end == End::target ? "at_target" : "at_source",
           fmt::format("floats for each of {}", graph.function->name_of(rows_at(graph, end))),
           {rows});
  }
  return emit(std::make_shared<Gather>(graph, end), {rows}, with_rows(rows, graph.edges()));
}

Value at_source(GraphRef graph, Value rows) {
  return gather(graph, End::source, rows);
}

Value at_target(GraphRef graph, Value rows) {
  return gather(graph, End::target, rows);
}

Value Gather::gradient(const Node& /*node*/, int /*input*/, Value gradient) const {
  const Value early = end == End::target ? sum_in_forward_pass(graph, gradient) : Value();
  return early ? early : segment_reduce(graph, end, Join::sum, gradient);
}

Value segment_reduce(GraphRef graph, End end, Join join, Value messages) {
  auto primitive = std::make_shared<SegmentReduce>(graph, end, join);
  require_on_edges(primitive->name(), graph, messages);
  Type type = with_rows(messages, rows_at(graph, end));
  // The gradient compares the messages with their extreme, which rounding would spoil.
  const bool is_exact = join == Join::sum || made_by<Gather>(messages) != nullptr;
  if (!is_exact) type.dtype = DType::float32;
  return cast(emit(std::move(primitive), {messages}, type), messages.dtype());
}

std::string SegmentReduce::name() const {
  return join == Join::sum ? "segment_sum" : join == Join::max ? "segment_max" : "segment_min";
}

Value SegmentReduce::gradient(const Node& node, int /*input*/, Value gradient) const {
  if (join == Join::sum) return gather(graph, end, gradient);
  return extreme_gradient(*this, node.inputs.front(), node.outputs.front(), gradient);
}

Value segment_sum(GraphRef graph, Value messages) {
  if (graph.function->info(graph).coverage != Coverage::sample || is_weighed(messages)) {
    return plain_sum(graph, messages);
  }
  require_on_edges("segment_sum", graph, messages);
  return plain_sum(graph, messages * at_target(graph, degree(graph) / edge_count(graph)));
}

Value segment_max(GraphRef graph, Value messages) {
  return segment_reduce(graph, End::target, Join::max, messages);
}

Value segment_min(GraphRef graph, Value messages) {
  return segment_reduce(graph, End::target, Join::min, messages);
}

Value segment_mean(GraphRef graph, Value messages) {
  require_on_edges("segment_mean", graph, messages);
  return plain_sum(graph, messages * at_target(graph, 1 / edge_count(graph)));
}

Value segment_softmax(GraphRef graph, Value logits) {
  require_on_edges("segment_softmax", graph, logits);
  const Value wide = cast(logits, DType::float32);
  const Value powers = exp(wide - detach(at_target(graph, segment_max(graph, wide))));
  const Value weights = powers / at_target(graph, plain_sum(graph, powers));
  return elementwise(rules::softmax, {cast(weights, logits.dtype()), logits});
}

Value softmax_sum(GraphRef graph, Value logits, Value messages) {
  Type statistic = with_rows(logits, graph.targets());
  statistic.dtype = DType::float32;
  return graph.function
      ->add({std::make_shared<SoftmaxSum>(graph, End::target), {logits, messages}},
            {with_rows(messages, graph.targets()), statistic, statistic})
      .front();
}

// A logit's gradient is its weight times g . message - g . output. The last term belongs to the
// target, so each edge can work out its own.
Value SoftmaxSum::gradient(const Node& node, int input, Value gradient) const {
  const Value logits = node.inputs[0];
  const Value weights =
      exp(logits - at_target(graph, node.outputs[1])) * at_target(graph, node.outputs[2]);
  const Value gathered = at_target(graph, gradient);
  if (input == 1) return gathered * weights;
  // A scalar's sum over the heads comes last, so that both terms are made alike.
  const Type& own = logits.extent() == Extent::column ? logits.type()
                    : gradient.extent() == Extent::scalar
                        ? logits.type()
                        : Type::per_head(logits.rows(), gradient.type().heads);
  Type of_targets = own;
  of_targets.rows = graph.targets();
  of_targets.dtype = DType::float32;
  const Value expected = sum_to(gradient * node.outputs[0], of_targets);
  const Value overlap = sum_to(gathered * node.inputs[1], own);
  const Value terms = sum_to(weights * (overlap - at_target(graph, expected)), logits.type());
  // The gradient of a whole row takes a pass to the targets anyway.
  if (logits.extent() != Extent::head || own != logits.type() ||
      gradient.extent() != Extent::column ||
      std::ranges::any_of(node.inputs, reads_a_targets_row)) {
    return terms;
  }
  return emit(std::make_shared<LogitGradient>(node, gradient, expected), {terms}, terms.type());
}

Value spmm(GraphRef graph, End end, Join join, Value rows, const SpmmFactors& factors) {
  std::vector<Value> inputs{rows};
  if (factors.of_row) inputs.push_back(factors.of_row);
  if (factors.addend) inputs.push_back(factors.addend);
  if (factors.of_neighbor) inputs.push_back(factors.of_neighbor);
  if (factors.of_edge) {
    inputs.push_back(emit(std::make_shared<InEntryOrder>(graph, end), {factors.of_edge},
                          Type::scalar(graph.function->info(graph).entries)));
  }
  return emit(std::make_shared<Spmm>(graph, end, join, factors), inputs,
              with_rows(rows, rows_at(graph, end)));
}

std::string Spmm::key() const {
  return fmt::format("{} {} {} {} {} {:a} {}", OnGraph::key(), static_cast<int>(join),
                     static_cast<bool>(factors.of_row), static_cast<bool>(factors.of_neighbor),
                     factors.is_weighted, factors.self, static_cast<bool>(factors.addend));
}

Value Spmm::operator()(Value rows) const {
  return spmm(graph, end, join, rows, factors);
}

Value Spmm::gradient(const Node& node, int input, Value gradient) const {
  const Value rows = node.inputs.front();
  const End other = opposite(end);
  if (input == 0 && join == Join::sum) {
    SpmmFactors turned = factors;
    turned.addend = {};
    std::swap(turned.of_row, turned.of_neighbor);
    return spmm(graph, other, join, gradient, turned);
  }
  if (node.inputs[input] == factors.addend) return first_rows(gradient, factors.addend.rows());
  const Value gathered = gather(graph, other, rows);
  const Value weight = factors.is_weighted ? edge_weight(graph) : factors.of_edge;
  const Value at_messages = join == Join::sum
                                ? gather(graph, end, gradient)
                                : extreme_gradient(*this, weight ? gathered * weight : gathered,
                                                   node.outputs.front(), gradient);
  if (input > 0) return sum_to(at_messages * gathered, weight.type());
  return segment_reduce(graph, other, Join::sum, weight ? at_messages * weight : at_messages);
}

std::vector<int> hops_behind(const std::vector<Value>& values, Rows nodes) {
  std::vector<int> hops(values.front().function().value_count());
  for (const Node* node : nodes_behind(values)) {
    int most = 0;
    for (const Value input : node->inputs) most = std::max(most, hops[input.id()]);
    const auto* at = node->as<OnGraph>();
    const bool passes =
        node->as<Spmm>() != nullptr || (node->as<Gather>() != nullptr && at->end == End::source);
    for (const Value output : node->outputs) {
      hops[output.id()] = most + (passes && at->graph.targets() == nodes ? 1 : 0);
    }
  }
  return hops;
}

}  // namespace vicinal::ir
