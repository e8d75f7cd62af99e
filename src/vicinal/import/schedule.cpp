#include "vicinal/import/schedule.hpp"

#include <algorithm>
#include <ranges>

#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

bool reads_only_shape(const Layer& layer) {
  return layer.type == "Shape" || layer.type == "Size";
}

std::map<std::string, int> count_readers(const Network& network) {
  std::map<std::string, int> readers;
  for (const Port& output : network.outputs) ++readers[output.name];
  for (const Layer& layer : network.layers) {
    if (reads_only_shape(layer)) continue;
    const std::vector<std::string> names = layer.reads();
    for (const std::string& name : std::set(names.begin(), names.end())) ++readers[name];
  }
  return readers;
}

std::set<std::string> values_of_several_uses(const Network& network) {
  const auto is_scatter = [](const Layer& layer) { return layer.type.starts_with("Scatter"); };
  if (std::ranges::none_of(network.layers, is_scatter)) return {};
  // The first two that each value leads to. Null stands for the outputs.
  std::map<std::string, std::set<const Layer*>> ends;
  for (const Port& output : network.outputs) ends[output.name] = {nullptr};
  for (const Layer& layer : std::views::reverse(network.layers)) {
    if (reads_only_shape(layer)) continue;
    std::set<const Layer*> own;
    for (const std::string& name : layer.outputs) own.insert(ends[name].begin(), ends[name].end());
    if (is_scatter(layer)) own = {&layer};
    for (const std::string& name : layer.reads()) {
      if (!name.empty() && ends[name].size() < 2) ends[name].insert(own.begin(), own.end());
    }
  }
  std::set<std::string> names;
  for (const auto& [name, all] : ends) {
    if (all.size() > 1) names.insert(name);
  }
  return names;
}

}  // namespace

Schedule::Schedule(const Network& network) {
  std::map<std::string, int> readers = count_readers(network);
  const std::set<std::string> shared = values_of_several_uses(network);
  const auto number_of = [&](const std::string& name) {
    const auto [known, is_new] = numbers.try_emplace(name, static_cast<int>(slots.size()));
    if (is_new) slots.push_back({name, readers[name], shared.contains(name)});
    return known->second;
  };
  const auto numbered = [&](const std::vector<std::string>& names) {
    std::vector<int> all;
    all.reserve(names.size());
    for (const std::string& name : names) all.push_back(name.empty() ? left_out : number_of(name));
    return all;
  };
  for (const Port& input : network.inputs) number_of(input.name);
  for (const auto& [name, weight] : network.weights) number_of(name);
  for (const Layer& layer : network.layers) {
    steps.push_back({&layer, find_rule(layer), numbered(layer.inputs), numbered(layer.outputs)});
  }
}

}  // namespace vicinal::imported
