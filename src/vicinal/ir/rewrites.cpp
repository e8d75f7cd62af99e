#include "vicinal/ir/rewrites.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/epilogue.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/ops.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::ir {
namespace {

Value behind(Value value, int input = 0) {
  return value.producer().inputs[input];
}

bool applies(const Node& node, const ElementwiseRule& rule) {
  const auto* primitive = node.as<Elementwise>();
  return primitive != nullptr && primitive->rule == &rule;
}

bool is_number(Value value, float wanted) {
  const auto* literal = made_by<Literal>(value);
  return literal != nullptr && literal->value == wanted;
}

/// A value as a matrix times something narrower. Either may be absent.
struct Scaled {
  Value wide = {};
  Value narrow = {};

  static Scaled of(Value value) {
    if (value.extent() != Extent::column) return {.narrow = value};
    if (!is_made_by(rules::multiply, value)) return {value};
    for (const int side : {0, 1}) {
      if (behind(value, side).type() == value.type() &&
          behind(value, 1 - side).extent() != Extent::column) {
        return {behind(value, side), behind(value, 1 - side)};
      }
    }
    return {value};
  }
};

/// An op of two broadcasts by itself.
Value skip_broadcast(const Node& node, const Type& type) {
  if (node.as<Elementwise>() == nullptr || node.inputs.size() != 2) return {};
  for (const int side : {0, 1}) {
    if (!is_made_by(rules::broadcast, node.inputs[side])) continue;
    std::vector<Value> inputs = node.inputs;
    inputs[side] = behind(inputs[side]);
    const auto common = common_type(inputs[0].type(), inputs[1].type());
    if (common && common->rows == type.rows && common->extent == type.extent &&
        common->heads == type.heads) {
      return emit(node.primitive, inputs, type);
    }
  }
  return {};
}

/// What depends on one end of an edge alone is computed once for each node.
Value hoist_to_nodes(const Node& node, const Type& type) {
  const bool is_rowwise = node.as<Elementwise>() != nullptr || node.as<SumChannels>() != nullptr ||
                          node.as<Reshape>() != nullptr;
  // On an edge these cost nothing.
  if (!is_rowwise || applies(node, rules::cast) || applies(node, rules::softmax)) return {};
  // At a node without edges it might give an infinity, which no gradient of 0 would cancel.
  const auto* op = node.as<Elementwise>();
  const bool scales = applies(node, rules::divide) && node.inputs.back().rows().is_one();
  if (op != nullptr && op->rule->is_partial && !scales) return {};
  const Gather* shared = nullptr;
  Extent widest = Extent::scalar;
  std::vector<Value> inputs = node.inputs;
  for (Value& input : inputs) {
    if (input.rows().is_one()) continue;
    const auto* gathered = made_by<Gather>(input);
    if (gathered == nullptr || (shared != nullptr && shared->end != gathered->end)) return {};
    shared = gathered;
    widest = std::max(widest, input.extent());
    input = behind(input);
  }
  if (shared == nullptr || type.extent > widest) return {};
  Type of_nodes = type;
  of_nodes.rows = rows_at(shared->graph, shared->end);
  return gather(shared->graph, shared->end, emit(node.primitive, inputs, of_nodes));
}

/// On edges, narrow factors are multiplied together before they meet a matrix, and stay outside
/// its sum over channels.
Value narrow_factors_first(const Node& node, const Type& type) {
  if (!node.inputs.front().function().graph_of(type.rows)) return {};
  if (node.as<SumChannels>() != nullptr) {
    const Scaled input = Scaled::of(node.inputs.front());
    return input.narrow ? sum_channels(input.wide) * input.narrow : Value();
  }
  if (!applies(node, rules::multiply)) return {};
  const Scaled a = Scaled::of(node.inputs[0]);
  const Scaled b = Scaled::of(node.inputs[1]);
  if (!(a.wide && a.narrow) && !(b.wide && b.narrow)) return {};
  const Value wide = times(a.wide, b.wide);
  const Value narrow = times(a.narrow, b.narrow);
  // Added as it is, since the two might be taken apart again.
  return wide.function().add({node.primitive, {wide, narrow}}, {type}).front();
}

bool is_projection(Value value) {
  return is_plain_product(value) && is_on_edges(value);
}

/// Adds the term to one within the sum that comes from the same place, if there is one.
Value joined_into(Value sum, Value term) {
  if (is_made_by(rules::add, sum)) {
    for (const int side : {0, 1}) {
      if (const Value joined = joined_into(behind(sum, side), term)) {
        return joined + behind(sum, 1 - side);
      }
    }
    return {};
  }
  if (sum.extent() != term.extent()) return {};
  if (is_projection(sum) && is_projection(term) && behind(sum) == behind(term)) {
    const Value both = matmul(behind(sum), behind(sum, 1) + behind(term, 1));
    return cast(both, sum.dtype());
  }
  const auto* own = made_by<Gather>(sum);
  const auto* other = made_by<Gather>(term);
  const bool hoists =
      own != nullptr && (term.rows().is_one() || (other != nullptr && other->end == own->end));
  return hoists ? sum + term : Value();
}

/// A sum on edges gathers each end once, and projects the edges' features once.
Value join_terms(const Node& node, const Type& type) {
  if (!applies(node, rules::add) || !node.inputs[0].function().graph_of(type.rows)) return {};
  const Value a = node.inputs[0];
  const Value b = node.inputs[1];
  Value sum = joined_into(a, b);
  if (!sum && is_made_by(rules::add, b)) {
    for (int side = 0; side < 2 && !sum; ++side) {
      const Value joined = joined_into(a, behind(b, side));
      if (joined) sum = joined + behind(b, 1 - side);
    }
  }
  return sum ? reshape(cast(sum, type.dtype), type) : Value();
}

/// The sum of a node's neighbours and a multiple of its own row is one SpMM.
Value add_own_row(const Node& node, const Type& /*type*/) {
  if (!applies(node, rules::add)) return {};
  for (const int side : {0, 1}) {
    const auto* sums = made_by<Spmm>(node.inputs[side]);
    if (sums == nullptr || !sums->commutes() || sums->factors.self != 0) continue;
    const Scaled own = Scaled::of(node.inputs[1 - side]);
    const auto* weight = own.narrow ? made_by<Literal>(own.narrow) : nullptr;
    if (own.wide != behind(node.inputs[side]) || (own.narrow && weight == nullptr)) continue;
    SpmmFactors factors = sums->factors;
    factors.self = weight != nullptr ? weight->value : 1;
    return spmm(sums->graph, sums->end, Join::sum, own.wide, factors);
  }
  return {};
}

/// So is the gradient of rows that a block reads, both as its sources and as its targets.
Value add_first_rows(const Node& node, const Type& type) {
  if (!applies(node, rules::add)) return {};
  for (const int side : {0, 1}) {
    const auto* sums = made_by<Spmm>(node.inputs[side]);
    const Value other = node.inputs[1 - side];
    const auto* move = made_by<MoveRows>(other);
    if (sums == nullptr || move == nullptr || !move->pads || move->first != 0) continue;
    SpmmFactors factors = sums->factors;
    if (sums->join != Join::sum || sums->commutes() || factors.addend ||
        node.inputs[side].type() != type || other.type() != type) {
      continue;
    }
    factors.addend = behind(other);
    return spmm(sums->graph, sums->end, Join::sum, behind(node.inputs[side]), factors);
  }
  return {};
}

Value bias_as_epilogue(const Node& node, const Type& type) {
  if (!applies(node, rules::add)) return {};
  const Value bias = node.inputs[1];
  const bool fits = node.inputs[0].type() == type && can_have_epilogue(node.inputs[0]) &&
                    !type.rows.is_one() && bias.rows().is_one() &&
                    bias.extent() == Extent::column && bias.dtype() == DType::float32;
  return fits ? with_epilogue(node.inputs[0], {.bias = bias}) : Value();
}

/// A bias is added last, where one pass can go on to the activation.
Value bias_last(const Node& node, const Type& type) {
  if (!applies(node, rules::add) || node.inputs[0].type() != type ||
      node.inputs[1].type() != type) {
    return {};
  }
  const auto* biased = made_by<Epilogue>(node.inputs[0]);
  if (biased == nullptr || !biased->stages.bias || node.inputs[0].producer().inputs.size() != 2 ||
      biased->stages.relu || biased->stages.dropout.rate > 0) {
    return {};
  }
  return with_epilogue(behind(node.inputs[0]) + node.inputs[1], biased->stages);
}

/// Joined before a gradient is taken, the stages between need never be stored for it.
Value join_epilogues(const Node& node, const Type& /*type*/) {
  const auto* later = node.as<Epilogue>();
  const auto* earlier = later != nullptr ? made_by<Epilogue>(node.inputs.front()) : nullptr;
  if (earlier == nullptr) return {};
  const Stages& first = earlier->stages;
  const Stages& second = later->stages;
  if (first.dropout.rate > 0 || second.bias || (first.gate && (second.gate || second.relu))) {
    return {};
  }
  return with_epilogue(behind(node.inputs.front()),
                       {first.bias, first.relu || second.relu,
                        first.gate ? first.gate : second.gate, second.dropout});
}

/// A linear map of a concatenation is the sum of a map of each part.
Value product_of_parts(Value whole, Value matrix) {
  Value sum;
  for (Index first = 0; const Value part : whole.producer().inputs) {
    const Value term = matmul(part, slice_rows(matrix, first, part.width()));
    sum = sum ? sum + term : term;
    first += part.width();
  }
  return sum;
}

/// Moves a product on edges to the nodes, but for that of the edges' own features.
Value product_on_edges(Value left, Value matrix) {
  const Node& made = left.producer();
  if (const auto* gathered = made.as<Gather>()) {
    return gather(gathered->graph, gathered->end, matmul(behind(left), matrix));
  }
  if (is_projection(left)) return matmul(behind(left), matmul(behind(left, 1), matrix));
  if (is_stored_on_edges(left)) return {};
  const bool is_sum = applies(made, rules::add) || applies(made, rules::subtract);
  if (!is_sum || std::ranges::min(made.inputs, {}, &Value::extent).extent() != Extent::column) {
    refuse("matmul on edges",
           "a sum or concatenation of gathered rows and edge features, not the result of " +
               made.primitive->name(),
           {left});
  }
  const Value first = matmul(made.inputs[0], matrix);
  return elementwise(*made.as<Elementwise>()->rule, {first, matmul(made.inputs[1], matrix)});
}

/// A sample has far fewer targets than sources, and reads most of those once. So its sums go before
/// any product.
bool is_of_sample(const Spmm& sums) {
  return sums.graph.function->info(sums.graph).coverage == Coverage::sample;
}

Value move_product(const Node& node, const Type& type) {
  const auto* own = node.as<Matmul>();
  if (own == nullptr) return {};
  const Value left = node.inputs[0];
  const Value right = node.inputs[1];
  if (left.is_factor() && made_by<Epilogue>(left) != nullptr) {
    return product(behind(left), right, own->transposes, made_by<Epilogue>(left)->stages.dropout,
                   type.dtype);
  }
  if (own->transposes.any()) {
    if (!is_on_edges(left) || (!own->transposes.right && is_stored_on_edges(left))) return {};
    refuse("matmul on edges", "factors that are not transposed", node.inputs);
  }
  if (made_by<Concat>(left) != nullptr) return product_of_parts(left, right);
  if (const Scaled rows = Scaled::of(left); rows.narrow && rows.narrow.extent() == Extent::scalar) {
    return matmul(rows.wide, right) * rows.narrow;
  }
  if (is_on_edges(left)) return product_on_edges(left, right);
  // A sum over neighbours runs at the narrower width, and never on sparse features.
  const auto* sums = made_by<Spmm>(left);
  if (sums == nullptr || !sums->commutes() || left.is_constant()) return {};
  Value rows = left;
  while (made_by<Spmm>(rows) != nullptr) rows = behind(rows);
  const bool pays = (type.width() <= left.width() && !is_of_sample(*sums)) || rows.is_factor();
  return pays ? (*sums)(matmul(behind(left), right)) : Value();
}

/// The same from the other side. A sum of constant features is done once, before any weight.
Value move_sum(const Node& node, const Type& /*type*/) {
  const auto* sums = node.as<Spmm>();
  const Value rows = node.inputs.front();
  if (sums == nullptr || !sums->commutes() || !is_plain_product(rows)) return {};
  const Value before = behind(rows);
  const bool pays = before.width() < rows.width() || is_of_sample(*sums) ||
                    (before.is_constant() && !sums->factors.of_edge);
  return pays && !before.is_factor() ? matmul((*sums)(before), behind(rows, 1)) : Value();
}

Value fuse_softmax(const Node& node, const Type& type) {
  const auto* sum = node.as<SegmentReduce>();
  if (sum == nullptr || sum->join != Join::sum || sum->end != End::target) return {};
  std::vector<Value> factors = factors_of(node.inputs.front());
  const auto weights = std::ranges::find_if(
      factors, [](Value factor) { return is_made_by(rules::softmax, factor); });
  if (weights == factors.end()) return {};
  const Value logits = behind(*weights, 1);
  factors.erase(weights);
  Value messages;
  for (const Value factor : factors) messages = times(messages, factor);
  if (!messages || messages.rows() != logits.rows() || messages.extent() != type.extent) return {};
  return softmax_sum(sum->graph, logits,
                     reshape(cast(messages, type.dtype), node.inputs.front().type()));
}

/// Takes one factor of a message, if the tuned kernel can apply it.
bool take_factor(const SegmentReduce& reduce, Value factor, SpmmFactors& factors) {
  if (is_number(factor, 1)) return true;
  if (factor.extent() != Extent::scalar) return false;
  if (const auto* gathered = made_by<Gather>(factor)) {
    Value& scale = gathered->end == reduce.end ? factors.of_row : factors.of_neighbor;
    scale = times(scale, behind(factor));
    return reduce.join == Join::sum;
  }
  if (made_by<EdgeWeight>(factor) != nullptr) return !std::exchange(factors.is_weighted, true);
  // Other ranks hold the values of the edges that a gradient would need.
  return is_stored_on_edges(factor) && !factor.function().options().is_distributed &&
         !std::exchange(factors.of_edge, factor);
}

/// A reduction of a neighbour's row times scalars goes to the tuned SpMM.
Value use_spmm(const Node& node, const Type& type) {
  const auto* reduce = node.as<SegmentReduce>();
  if (reduce == nullptr || type.extent != Extent::column) return {};
  Value rows;
  SpmmFactors factors;
  for (const Value factor : factors_of(node.inputs.front())) {
    const auto* gathered = made_by<Gather>(factor);
    if (!rows && gathered != nullptr && gathered->end != reduce->end &&
        factor.type().extent == type.extent) {
      rows = behind(factor);
    } else if (!take_factor(*reduce, factor, factors)) {
      return {};
    }
  }
  if (!rows || rows.dtype() != type.dtype || (factors.is_weighted && factors.of_edge)) return {};
  // The kernel's scales are planned once, and have no gradient. Any other is applied to the nodes.
  const auto unplanned = [&](Value& scale) {
    return scale && (!scale.is_constant() || factors.of_edge) ? std::exchange(scale, {}) : Value();
  };
  rows = times(rows, unplanned(factors.of_neighbor));
  const Value after = unplanned(factors.of_row);
  return times(spmm(reduce->graph, reduce->end, reduce->join, rows, factors), after);
}

/// A sum over edges goes by their targets, and one of a product reads both factors.
Value simplify_row_sum(const Node& node, const Type& type) {
  if (node.as<SumRows>() == nullptr || node.inputs.size() > 1) return {};
  const Value input = node.inputs.front();
  if (const auto graph = input.function().graph_of(input.rows())) {
    return sum_rows(segment_reduce(*graph, End::target, Join::sum, cast(input, DType::float32)));
  }
  if (!is_made_by(rules::multiply, input)) return {};
  for (const int side : {0, 1}) {
    const Value whole = behind(input, side);
    const Value factor = behind(input, 1 - side);
    if (whole.rows() == input.rows() && whole.extent() == input.extent() &&
        made_by<Literal>(factor) == nullptr) {
      return emit(node.primitive, {whole, factor}, type);
    }
  }
  return {};
}

}  // namespace

Value rewritten(const Node& node, const Type& type) {
  for (const auto rule : {skip_broadcast, hoist_to_nodes, narrow_factors_first, join_terms,
                          add_own_row, add_first_rows, bias_as_epilogue, bias_last, join_epilogues,
                          move_product, move_sum, fuse_softmax, use_spmm, simplify_row_sum}) {
    if (const Value better = rule(node, type)) return better;
  }
  return {};
}

}  // namespace vicinal::ir
