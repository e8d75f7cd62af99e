#include "vicinal/import/openvino/wiring.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "vicinal/import/openvino/values.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported::openvino {
namespace {

Source the_only(const std::vector<Source>& sources, const Tag& layer, std::string_view what) {
  if (sources.size() != 1) {
    layer.fail(fmt::format("a {} must have one {}", printable(layer["type"]), what));
  }
  return sources.front();
}

}  // namespace

std::string Source::value() const {
  return fmt::format("{}{}:{}", '\0', layer->integer("id"), port->integer("id"));
}

std::string Source::public_name() const {
  std::string own(layer->get("name"));
  const std::vector<const Tag*> ports = layer->all("output", "port");
  if (ports.size() > 1) own += fmt::format(".{}", std::ranges::find(ports, port) - ports.begin());
  return best_name(port->get("names"), own);
}

Wiring::Wiring(const Tag& graph) : layers_(graph.all("layers", "layer")) {
  std::set<Index> ids;
  std::set<PortId> inputs;
  std::map<PortId, Source> outputs;
  for (const Tag* layer : layers_) {
    const Index id = layer->integer("id");
    if (!ids.insert(id).second) layer->fail(fmt::format("two layers have the id {}", id));
    bool are_distinct = true;
    for (const Tag* port : layer->all("input", "port")) {
      are_distinct &= inputs.emplace(id, port->integer("id")).second;
    }
    for (const Source& output : outputs_of(*layer)) {
      are_distinct &= outputs.emplace(PortId(id, output.port->integer("id")), output).second;
    }
    if (!are_distinct) layer->fail("two of a layer's ports have the same id");
  }
  for (const Tag* edge : graph.all("edges", "edge")) {
    const auto from = outputs.find({edge->integer("from-layer"), edge->integer("from-port")});
    const PortId to(edge->integer("to-layer"), edge->integer("to-port"));
    if (from == outputs.end() || !inputs.contains(to)) {
      edge->fail("an edge names a layer or a port that is not there");
    }
    if (!sources_.emplace(to, from->second).second) edge->fail("two edges lead to one input");
  }
}

std::vector<Source> Wiring::inputs_of(const Tag& layer) const {
  std::map<Index, Source> by_port;
  for (const Tag* port : layer.all("input", "port")) {
    const auto found = sources_.find({layer.integer("id"), port->integer("id")});
    if (found == sources_.end()) {
      port->fail("no edge leads to an input of " + quote(layer.get("name")));
    }
    by_port.emplace(port->integer("id"), found->second);
  }
  std::vector<Source> sources;
  sources.reserve(by_port.size());
  for (const auto& [id, source] : by_port) sources.push_back(source);
  return sources;
}

std::vector<Source> Wiring::outputs_of(const Tag& layer) {
  std::vector<Source> sources;
  for (const Tag* port : layer.all("output", "port")) sources.push_back({&layer, port});
  return sources;
}

Source Wiring::input_of(const Tag& layer) const {
  return the_only(inputs_of(layer), layer, "input");
}

Source Wiring::output_of(const Tag& layer) {
  return the_only(outputs_of(layer), layer, "output");
}

std::string best_name(std::string_view names, std::string_view own) {
  const std::vector<std::string> all = items_of(names);
  if (all.empty() || std::ranges::count(all, own) > 0) return std::string(own);
  const auto word =
      std::ranges::find_if(all, [](const std::string& name) { return !parse_integer(name); });
  return word == all.end() ? all.front() : *word;
}

}  // namespace vicinal::imported::openvino
