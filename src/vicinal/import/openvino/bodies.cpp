// A branch is chosen, and a loop unrolled, when the plan is made.
#include "vicinal/import/openvino/bodies.hpp"

#include <algorithm>
#include <limits>

#include <fmt/format.h>

namespace vicinal::imported::openvino {
namespace {

constexpr Index absent = -1;

/// How an input or output of a body meets one of its layer.
struct Link {
  Index outer = absent;  ///< among the layer's inputs; absent for the number of the turn
  Index inner = absent;  ///< among the body's outputs: for an input, the one that it takes next
  Index part = 0;        ///< entries of the axis for each turn, or 0 if it passes whole
  Index axis = 0;
  Index start = 0;
  Index end = -1;
  Index stride = 1;
};

void put_links(Layer& layer, const std::string& name, const std::vector<Link>& links) {
  layer.attributes[name].tensor = Tensor::of_records(links);
}

std::span<const Link> links_of(const Call& call, const std::string& name) {
  return call.attribute(name).tensor.records<Link>();
}

Index place_of_layer(const std::vector<Index>& ids, const Tag& tag, std::string_view attribute) {
  const auto found = std::ranges::find(ids, tag.integer(attribute));
  if (found == ids.end()) tag.fail(fmt::format("its {} is no port of the body", attribute));
  return found - ids.begin();
}

Link link_of(const Tag& tag) {
  if (!tag.has("axis")) return {};
  const Link link{.part = tag.integer("part_size", 1),
                  .axis = tag.integer("axis"),
                  .start = tag.integer("start", 0),
                  .end = tag.integer("end", -1),
                  .stride = tag.integer("stride", 1)};
  constexpr Index most = std::numeric_limits<std::int32_t>::max();
  if (link.part < 1 || link.part > most || link.stride == 0 || link.stride > most ||
      link.stride < -most) {
    tag.fail("its part_size or stride is out of range");
  }
  return link;
}

std::vector<Link> input_links(const Tag& tag, const std::string& ports, const Body& body) {
  std::vector<Link> links(body.parameters.size());
  std::set<Index> linked;
  for (const Tag* entry : tag.all(ports, "input")) {
    const Index place = place_of_layer(body.parameters, *entry, "internal_layer_id");
    linked.insert(place);
    if (entry->get("purpose") == "current_iteration") continue;
    links[place] = link_of(*entry);
    links[place].outer = entry->integer("external_port_id");
    if (links[place].outer < 0) entry->fail("its external_port_id is no input of the layer");
  }
  if (linked.size() < links.size()) tag.fail("nothing is given to an input of its body");
  for (const Tag* edge : tag.all("back_edges", "edge")) {
    links[place_of_layer(body.parameters, *edge, "to-layer")].inner =
        place_of_layer(body.results, *edge, "from-layer");
  }
  return links;
}

void read_body(const Tag& tag, Layer& layer, const std::string& prefix, const Body& body) {
  const std::string ports = prefix + "port_map";
  layer.attributes[prefix + "body"].graph = body.network;
  put_links(layer, prefix + "inputs", input_links(tag, ports, body));
  // Writers number the outputs from 0, or on from the inputs. Only the order is the same.
  std::map<Index, Link> by_port;
  for (const Tag* entry : tag.all(ports, "output")) {
    Link link = link_of(*entry);
    link.inner = place_of_layer(body.results, *entry, "internal_layer_id");
    if (entry->get("purpose") == "execution_condition") {
      layer.attributes["condition"].integers = {link.inner};
    }
    if (const Index port = entry->integer("external_port_id"); port >= 0) by_port[port] = link;
  }
  if (by_port.size() != layer.outputs.size()) tag.fail("its body does not give all its outputs");
  std::vector<Link> outputs;
  outputs.reserve(by_port.size());
  for (const auto& [port, link] : by_port) outputs.push_back(link);
  put_links(layer, prefix + "outputs", outputs);
}

Arrays choose_branch(const Call& call) {
  const std::string prefix = call.integer(0) != 0 ? "then_" : "else_";
  Arrays inputs;
  for (const Link& link : links_of(call, prefix + "inputs")) inputs.push_back(call[link.outer]);
  const Arrays results = call.run_subgraph(*call.attribute(prefix + "body").graph, inputs);
  Arrays outputs;
  for (const Link& link : links_of(call, prefix + "outputs")) {
    outputs.push_back(results[link.inner]);
  }
  return outputs;
}

/// The parts of an input that the turns take. Its start and end lie between entries, and -1 is
/// after the last.
Arrays parts_of(const Array& whole, const Link& link) {
  const Index axis = axis_in(link.axis, whole.rank());
  const Index extent = whole.shape()[axis];
  const auto border = [&](Index given) {
    return std::clamp<Index>(given < 0 ? given + extent + 1 : given, 0, extent);
  };
  const Index low = border(link.stride > 0 ? link.start : link.end);
  const Index high = border(link.stride > 0 ? link.end : link.start);
  require((high - low) / std::abs(link.stride) <= most_turns,
          "Vicinal lacks loops of over {} turns", most_turns);
  whole.make_cheap();
  Arrays parts;
  for (Index passed = 0; passed + link.part <= high - low; passed += std::abs(link.stride)) {
    parts.push_back(
        slice(whole, axis, link.stride > 0 ? low + passed : high - passed - link.part, link.part));
  }
  return parts;
}

class Unrolling {
 public:
  explicit Unrolling(const Call& call)
      : call_(&call), body_(call.attribute("body").graph.get()), links_(links_of(call, "inputs")) {
    for (const Link& link : links_) {
      parts_.push_back(link.part > 0 ? parts_of(call[link.outer], link) : Arrays());
      if (link.part > 0) limit_ = std::min(limit_, std::ssize(parts_.back()));
      if (link.part == 0 && link.outer != absent) call[link.outer].make_cheap();
    }
  }

  /// A negative count sets no limit.
  Arrays run(Index count, bool goes_on) {
    if (count >= 0) limit_ = std::min(limit_, count);
    const auto condition =
        call_->has("condition") ? std::optional(call_->integer("condition")) : std::nullopt;
    turns_ = unroll(goes_on ? limit_ : 0, condition,
                    [this](const std::vector<Arrays>& before) { return next_turn(before); });
    Arrays outputs;
    for (const Link& link : links_of(*call_, "outputs")) {
      outputs.push_back(turns_.empty() ? output_of_no_turn(link) : output_of(link));
    }
    return outputs;
  }

 private:
  static Array turn_number(const Port& port, std::size_t turn) {
    return filled(port.dtype.value_or(DType::int64), Shape(port.shape ? port.shape->size() : 0, 1),
                  static_cast<double>(turn));
  }

  Arrays next_turn(const std::vector<Arrays>& before) const {
    Arrays inputs;
    for (const Link& link : links_) {
      const std::size_t place = inputs.size();
      if (link.inner != absent && !before.empty()) {
        inputs.push_back(before.back()[link.inner]);
      } else if (link.part > 0) {
        require(before.size() < parts_[place].size(), "its input has no part to take");
        inputs.push_back(parts_[place][before.size()]);
      } else {
        inputs.push_back(link.outer == absent ? turn_number(body_->inputs[place], before.size())
                                              : (*call_)[link.outer]);
      }
    }
    return call_->run_subgraph(*body_, inputs);
  }

  Array output_of(const Link& link) const {
    if (link.part == 0) return turns_.back()[link.inner];
    Arrays all;
    for (const Arrays& turn : turns_) all.push_back(turn[link.inner]);
    if (link.stride < 0) std::ranges::reverse(all);
    return concatenate(all, axis_in(link.axis, all.front().rank()));
  }

  /// What is carried from turn to turn is as it was given, and anything else has no entries.
  Array output_of_no_turn(const Link& link) const {
    const auto carried = std::ranges::find(links_, link.inner, &Link::inner);
    if (link.part == 0 && carried != links_.end()) return (*call_)[carried->outer];
    const Array model = next_turn({})[link.inner];
    require(model.rank() > 0, "it makes no turn, so one of its outputs has no value");
    return filled(model.dtype(), resized(model.shape(), axis_in(link.axis, model.rank()), 0), 0);
  }

  const Call* call_;
  const Network* body_;
  std::span<const Link> links_;
  std::vector<Arrays> parts_;  ///< of each input
  std::vector<Arrays> turns_;  ///< the results of each
  Index limit_ = std::numeric_limits<Index>::max();
};

Arrays iterate(const Call& call) {
  const auto is_whole = [](const Link& link) { return link.part == 0; };
  const auto outputs = links_of(call, "outputs");
  require(!std::ranges::all_of(links_of(call, "inputs"), is_whole) ||
              std::ranges::all_of(outputs, is_whole),
          "Vicinal lacks the form that joins its outputs but slices no input");
  return Unrolling(call).run(std::ranges::all_of(links_of(call, "inputs"), is_whole) ? 1 : -1,
                             true);
}

Array read_value(const Call& call) {
  if (call.has(1)) return call[1];
  if (call.has(0)) return call[0];
  return filled(type_in(call, "variable_type"), call.attribute("variable_shape").integers, 0);
}

}  // namespace

void read_bodies(const Tag& tag, Layer& layer, const std::function<Body(const Tag&)>& read) {
  if (layer.type == "If") {
    read_body(tag, layer, "then_", read(tag.child("then_body")));
    read_body(tag, layer, "else_", read(tag.child("else_body")));
  }
  if (layer.type == "TensorIterator" || layer.type == "Loop") {
    read_body(tag, layer, "", read(tag.child("body")));
  }
}

Rules control_ops() {
  return {{"Assign", {"variable_id", [](const Call& call) { return call[0]; }}},
          {"If", {"", choose_branch}},
          {"Loop",
           {"",
            [](const Call& call) {
              return Unrolling(call).run(call.integer(0), call.integer(1) != 0);
            }}},
          {"ReadValue", {"variable_id variable_shape variable_type", read_value}},
          {"TensorIterator", {"", iterate}}};
}

}  // namespace vicinal::imported::openvino
