#include "vicinal/graph/formats/listed_graph.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/graph/formats/ids.hpp"

namespace vicinal {
namespace {

bool are_all_nodes(const NameIndex& names, const Nodes& nodes) {
  for (Index i = 0; i < names.size(); ++i) {
    if (!row_of(nodes, names.names()[i])) return false;
  }
  return true;
}

/// Empty for numbers from 1. Another file that has ids of its own may go by either.
NameIndex names_of_listed(ListedGraph& listed, const Reading& reading) {
  NameIndex labels;
  for (Index i = 0; i < listed.labels.size(); ++i) {
    if (!listed.labels[i].empty()) labels.add(listed.labels[i]);
  }
  const bool are_set = reading.nodes.count && reading.knows_first_id;
  const bool fit = !are_set || reading.nodes.names || are_all_nodes(labels, reading.nodes);
  const bool wants_numbers = reading.options.ids && reading.options.ids != Ids::names;
  if (labels.size() == listed.nodes && fit && !wants_numbers) return labels;
  return std::move(listed.ids);
}

/// Numbers that count the nodes, in any order, are rows.
Nodes nodes_of_list(const NameIndex& names) {
  for (const Index first : {0, 1}) {
    const Nodes numbered{names.size(), first};
    bool fits = true;
    for (Index node = 0; fits && node < names.size(); ++node) {
      fits = names.find(numbered.id_of(node)).has_value();
    }
    if (fits) return numbered;
  }
  return nodes_called(names, Nodes::Order::listed);
}

}  // namespace

void ListedGraph::add(NodeId source, NodeId target, std::optional<float> weight, bool is_directed) {
  if (sources.size() == sources.capacity()) require_host_bytes(24 * std::ssize(sources));
  sources.push_back(source);
  targets.push_back(target);
  weights.push_back(weight.value_or(1));
  is_weighted = is_weighted || weight;
  if (!is_directed && source != target) add(target, source, weight, true);
}

Graph place_listed_graph(const Path& path, ListedGraph listed, Reading& reading) {
  const NameIndex names = names_of_listed(listed, reading);
  require_one_spelling(path, names.names());
  Nodes& nodes = reading.nodes;
  const bool sets_nodes = !nodes.count || !reading.knows_first_id;
  if (sets_nodes) {
    count_rows(nodes, path, listed.nodes, "nodes");
    nodes = names.size() == 0 ? Nodes{listed.nodes, 1}
            : reading.options.row_order == RowOrder::table
                ? nodes_called(names, Nodes::Order::listed)
                : nodes_of_list(names);
    reading.knows_first_id = reading.follows_table = true;
  }

  require_host_bytes(16 * listed.nodes);
  std::vector<NodeId> rows(listed.nodes);
  for (Index place = 0; place < listed.nodes; ++place) {
    const std::string id =
        names.size() > 0 ? std::string(names.names()[place]) : std::to_string(place + 1);
    const auto row = row_of(nodes, id);
    if (!row) fail_in(path, id_complaint(nodes, "a node", id));
    rows[place] = *row;
  }
  for (auto* ends : {&listed.sources, &listed.targets}) {
    for (NodeId& end : *ends) end = rows[end];
  }
  if (sets_nodes && !std::ranges::is_sorted(rows)) reading.shuffled = {path, rows};
  if (!listed.is_weighted) listed.weights.clear();
  return {nodes.count.value_or(0),
          {listed.sources, listed.targets, listed.weights},
          listed.merges_repeats ? Direction::undirected : reading.options.direction};
}

}  // namespace vicinal
