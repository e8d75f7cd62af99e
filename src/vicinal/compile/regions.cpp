#include "vicinal/compile/regions.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::ir {
namespace {

SinkKind sink_for(Join join) {
  return join == Join::sum ? SinkKind::sum : join == Join::max ? SinkKind::max : SinkKind::min;
}

class RegionWriter {
 public:
  RegionWriter(const Node& first, const Fusion& fusion)
      : fusion_(fusion), root_(first.outputs.front()) {
    const Value rows = is_edge_sink(first) ? first.inputs.front() : first.outputs.front();
    const auto graph = rows.function().graph_of(rows.rows());
    rows_ = rows.rows();
    region_.is_on_edges = graph.has_value();
    fused_->graph = graph.value_or(GraphRef());
    if (is_edge_sink(first) && first.as<OnGraph>() != nullptr) {
      fused_->end = first.as<OnGraph>()->end;
    }
  }

  void add_root(const Node& node) {
    const Value output = node.outputs.front();
    const Value last = node.inputs.empty() ? Value() : node.inputs.back();
    if (const auto* reduce = node.as<SegmentReduce>()) {
      region_.sinks.push_back({sink_for(reduce->join), at(last).place, output.extent()});
    } else if (node.as<SoftmaxSum>() != nullptr) {
      const Value logits = node.inputs.front();
      const int logit = at(logits).place;
      region_.sinks.push_back(
          {SinkKind::softmax, at(last).place, output.extent(), logit, logits.extent(),
           fusion_.is_read(node.outputs[1]) || fusion_.is_read(node.outputs[2])});
    } else if (is_edge_sink(node)) {
      const int value = at(last).place;
      region_.sinks.push_back(
          {SinkKind::outer, value, Extent::column, factor(node.inputs.front(), At::edge)});
    } else {
      const bool is_known = fusion_.is_within(output, root_);
      const int value = (is_known ? at(output) : computed(output)).place;
      region_.sinks.push_back({SinkKind::store, value, output.extent()});
    }
    step_.outputs.insert(step_.outputs.end(), node.outputs.begin(), node.outputs.end());
  }

  Step finish() && {
    require_room("operands", region_.operands, Region::most_operands);
    require_room("numbers", region_.numbers, Region::most_numbers);
    require_room("dropouts", region_.masks, Region::most_masks);
    require_room("results", region_.sinks, Region::most_sinks);
    region_.heads = per_head_ ? per_head_.width() : 1;
    const Index width = wide_ ? wide_.width() : region_.heads;
    if (width % region_.heads != 0) refuse_mixture(per_head_, wide_);
    region_.channels = width / region_.heads;
    region_.code.assign(builder_.code().begin(), builder_.code().end());
    for (const Instruction& each : region_.code) region_.extents.push_back(extent_of(each));
    fused_->label = label();
    fused_->region = std::move(region_);
    step_.primitive = fused_;
    return std::move(step_);
  }

 private:
  [[noreturn]] static void refuse_mixture(Value a, Value b) {
    refuse("a message function", "one width and one number of heads throughout", {a, b});
  }

  static void require_room(std::string_view what, const auto& all, int most) {
    if (std::ssize(all) <= most) return;
    throw InputError(fmt::format("a message function has {} {}, and a kernel takes {}; split it",
                                 all.size(), what, most));
  }

  std::string label() const {
    if (region_.has(SinkKind::softmax)) return "attention";
    if (region_.is_outer()) return "edge projection gradient";
    if (region_.is_on_edges) {
      if (region_.sinks.front().kind == SinkKind::store) return "edge values";
      return fused_->end == End::target ? "messages to targets" : "messages to sources";
    }
    std::string text;
    for (const std::string& name : names_) text += (text.empty() ? "" : " + ") + name;
    return text.empty() ? "copy" : text;
  }

  Extent extent_of(const Instruction& each) const {
    if (each.code == Code::operand) return region_.operands[each.bits].extent;
    if (each.code == Code::mask) return mask_extents_[each.bits];
    if (each.code == Code::project) return Extent::column;
    if (each.code == Code::sum_channels) return Extent::head;
    Extent widest = Extent::scalar;
    for (const int place : {each.a, each.b, each.c}) {
      if (place != no_operand) widest = std::max(widest, region_.extents[place]);
    }
    return widest;
  }

  void note_shape(Value value) {
    if (value.extent() == Extent::scalar) return;
    Value& known = value.extent() == Extent::head ? per_head_ : wide_;
    if (known && known.width() != value.width()) refuse_mixture(known, value);
    known = value;
  }

  Expr leaf(Code code, std::size_t number) {
    return builder_.add({.code = code, .type = Number::f32, .bits = number});
  }

  int factor(Value value, At place) {
    step_.inputs.push_back(value);
    region_.operands.push_back({place, value.extent(), value.dtype(), true});
    return static_cast<int>(region_.operands.size()) - 1;
  }

  Expr operand(Value value, At place) {
    note_shape(value);
    const auto [known, is_new] =
        operands_.try_emplace({storage_of(value).id(), place, value.extent()}, step_.inputs.size());
    if (is_new) {
      step_.inputs.push_back(value);
      region_.operands.push_back({place, value.extent(), value.dtype()});
    }
    return leaf(Code::operand, known->second);
  }

  Expr number(float value) {
    region_.numbers.push_back(value);
    return leaf(Code::number, region_.numbers.size() - 1);
  }

  Expr mask(const DropoutRate& dropout, Extent extent) {
    region_.masks.push_back(dropout);
    mask_extents_.push_back(extent);
    return leaf(Code::mask, region_.masks.size() - 1);
  }

  Expr at(Value value) {
    // Each use has a number of its own, so that the code does not depend on which are equal.
    if (made_by<Literal>(value) != nullptr) return computed(value);
    if (const auto known = known_.find(value.id()); known != known_.end()) return known->second;
    const bool is_here = made_by<Mask>(value) != nullptr || fusion_.is_within(value, root_) ||
                         (is_on_edges(value) && !is_stored_on_edges(value));
    const At place = value.rows() != rows_ ? At::once : region_.is_on_edges ? At::edge : At::row;
    return known_[value.id()] = is_here ? computed(value) : operand(value, place);
  }

  Expr computed(Value value) {
    const Node& node = value.producer();
    note_shape(value);
    if (const auto* literal = node.as<Literal>()) return number(literal->value);
    if (const auto* gathered = node.as<Gather>()) {
      return operand(node.inputs.front(), gathered->end == fused_->end ? At::row : At::neighbor);
    }
    if (node.as<EdgeWeight>() != nullptr) return operand(value, At::entry);
    if (node.as<Matmul>() != nullptr) {
      const int features = factor(node.inputs[0], At::edge);
      factor(node.inputs[1], At::once);
      return leaf(Code::project, features);
    }
    if (const auto* drawn = node.as<Mask>()) return mask(drawn->dropout, value.extent());
    if (node.as<Reshape>() != nullptr) return at(node.inputs.front());
    if (node.as<Concat>() != nullptr) refuse("concat", "a matmul to read it", node.inputs);
    const Expr result = arithmetic(node);
    const std::string name = node.primitive->name();
    if (names_.size() < 4 && std::ranges::count(names_, name) == 0) names_.push_back(name);
    return result;
  }

  Expr arithmetic(const Node& node) {
    const Expr a = at(node.inputs.front());
    if (const auto* epilogue = node.as<Epilogue>()) return staged(a, epilogue->stages);
    if (node.as<SumChannels>() != nullptr) {
      return builder_.add({Code::sum_channels, Number::f32, a.place});
    }
    const ElementwiseRule& rule = *node.as<Elementwise>()->rule;
    return rule.body(a,
                     node.inputs.size() == 1 || &rule == &rules::softmax ? a : at(node.inputs[1]));
  }

  Expr staged(Expr value, const Stages& stages) {
    if (stages.bias) value = value + at(stages.bias);
    if (stages.relu) value = rules::relu.body(value, value);
    if (stages.gate) value = rules::gate.body(value, at(stages.gate));
    if (stages.dropout.rate == 0) return value;
    if (stages.dropout.is_in_gate) return value * number(1 / (1 - stages.dropout.rate));
    const Expr scale = mask(stages.dropout, Extent::column);
    return rules::gate.body(value * scale, scale);
  }

  const Fusion& fusion_;
  Value root_;
  Rows rows_;
  Builder builder_;
  Region region_;
  Step step_;
  std::shared_ptr<Fused> fused_ = std::make_shared<Fused>();
  std::map<Index, Expr> known_;
  std::map<std::tuple<Index, At, Extent>, std::size_t> operands_;
  std::vector<Extent> mask_extents_;
  std::vector<std::string> names_;
  Value per_head_;
  Value wide_;
};

}  // namespace

Step region_of(const std::vector<const Node*>& roots, const Fusion& fusion) {
  RegionWriter writer(*roots.front(), fusion);
  for (const Node* root : roots) writer.add_root(*root);
  return std::move(writer).finish();
}

}  // namespace vicinal::ir
