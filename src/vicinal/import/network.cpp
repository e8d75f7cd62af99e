#include "vicinal/import/network.hpp"

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported {
namespace {

std::map<std::string, std::size_t> producers_in(const Network& network) {
  std::set<std::string> given;
  for (const Port& input : network.inputs) given.insert(input.name);
  std::map<std::string, std::size_t> producers;
  for (std::size_t place = 0; place < network.layers.size(); ++place) {
    for (const std::string& name : network.layers[place].outputs) {
      if (name.empty()) continue;
      if (!producers.emplace(name, place).second || given.contains(name) ||
          network.weights.contains(name)) {
        throw InputError(
            fmt::format("the value {} is defined twice; export the model again", quote(name)));
      }
    }
  }
  return producers;
}

}  // namespace

std::string Layer::title() const {
  const std::string& known_as = name.empty() && !outputs.empty() ? outputs.front() : name;
  return fmt::format("{} '{}'", printable(spelling.empty() ? type : spelling), printable(known_as));
}

std::vector<std::string> Layer::reads() const {
  std::vector<std::string> names = inputs;
  for (const auto& [key, attribute] : attributes) {
    if (!attribute.graph) continue;
    const std::set<std::string> outer = attribute.graph->free_names();
    names.insert(names.end(), outer.begin(), outer.end());
  }
  std::erase(names, "");
  return names;
}

std::string Port::form() const {
  std::string text(dtype ? name_of(*dtype) : "?");
  if (!shape) return text + " of any shape";
  text += " [";
  for (const Extent& extent : *shape) {
    if (&extent != shape->data()) text += ", ";
    text += extent.size           ? std::to_string(*extent.size)
            : extent.name.empty() ? "?"
                                  : printable(extent.name);
  }
  return text + "]";
}

std::set<std::string> Network::free_names() const {
  std::set<std::string> names;
  for (const Port& output : outputs) names.insert(output.name);
  for (const Layer& layer : layers) {
    for (std::string& name : layer.reads()) names.insert(std::move(name));
  }
  for (const Port& input : inputs) names.erase(input.name);
  for (const auto& [name, weight] : weights) names.erase(name);
  for (const Layer& layer : layers) {
    for (const std::string& name : layer.outputs) names.erase(name);
  }
  return names;
}

// Depth first from the outputs, with a stack of its own: a model may be very deep.
void sort_layers(Network& network) {
  enum class Mark : std::uint8_t { unseen, open, done };
  const auto producers = producers_in(network);
  std::vector<Mark> marks(network.layers.size());
  std::vector<std::size_t> stack;
  const auto need = [&](const std::string& name) {
    const auto producer = producers.find(name);
    if (producer == producers.end()) return;
    if (marks[producer->second] == Mark::open) {
      throw InputError(fmt::format("{} depends on its own output; export the model again",
                                   network.layers[producer->second].title()));
    }
    stack.push_back(producer->second);
  };
  for (const Port& output : network.outputs) need(output.name);
  std::vector<Layer> sorted;
  while (!stack.empty()) {
    const std::size_t place = stack.back();
    if (marks[place] == Mark::unseen) {
      marks[place] = Mark::open;
      for (const std::string& name : network.layers[place].reads()) need(name);
      continue;
    }
    if (marks[place] == Mark::open) sorted.push_back(std::move(network.layers[place]));
    marks[place] = Mark::done;
    stack.pop_back();
  }
  network.layers = std::move(sorted);
}

}  // namespace vicinal::imported
