#include "vicinal/graph/formats/edge_task.hpp"

#include <fmt/format.h>

#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// By its whole name, or by the middle of SOURCE__NAME__TARGET.
void mark_predicted(std::vector<Relation>& relations, const std::string& name) {
  const auto is_it = [&](const Relation& relation) {
    return relation.name == name ||
           relation.name.find(fmt::format("__{}__", name)) < relation.name.size();
  };
  if (std::ranges::none_of(relations, is_it)) {
    throw InputError(
        fmt::format("--link-relations names {}, which is no relation; give one such as {}",
                    quote(name), quote(relations.front().name)));
  }
  for (Relation& relation : relations) {
    relation.is_predicted = relation.is_predicted || is_it(relation);
  }
}

}  // namespace

void choose_task(Dataset& data, const DatasetOptions& asked, bool nodes_have_labels,
                 const EdgeExtras& extras) {
  const bool is_open = !asked.task && !asked.level && !nodes_have_labels && !extras.labels;
  if (asked.task == Task::link || (is_open && extras.split)) {
    data.level = Level::edges;
    data.task = Task::link;
    if (!extras.labels) return;
    fail_in(data.graph_source,
            "its edges have labels, which may say that some are no links; leave out --task link to "
            "learn those, or name their column in --ignore-columns");
  }
  data.level =
      asked.level.value_or(!nodes_have_labels && extras.labels ? Level::edges : Level::nodes);
}

ExpectedLabels expected_labels(const DatasetOptions& asked) {
  const std::optional<Schema>& trained = asked.files.trained;
  return {.task = asked.task,
          .columns = trained ? trained->labels : std::vector<std::string>(),
          .are_names = asked.has_class_names};
}

void read_edge_task(Dataset& data, const EdgeFile& file, const EdgeExtras& extras,
                    const DatasetOptions& asked) {
  const ReadOptions& options = asked.files;
  const bool is_on_edges = data.level == Level::edges;
  const bool are_labelled = is_on_edges && data.task != Task::link;
  const EdgeValues values(file, options, are_labelled && extras.labels);
  if (are_labelled && extras.labels) {
    try {
      values.read_labels(data, expected_labels(asked));
    } catch (const InputError& error) {
      if (asked.needs == Needs::labels) throw;
      data.why_no_labels = error.what();
    }
  }
  if (are_labelled && asked.level && asked.needs != Needs::labels) data.edge_ids = values.ids();
  if (is_on_edges && extras.split) {
    data.split = values.split(data.splits, asked.needs == Needs::labels ? data.labels : Tensor());
  }
  const bool are_wanted = asked.reads_edge_features || (are_labelled && !asked.level);
  if (are_wanted && options.edge_features.empty()) values.read_features(data, are_labelled);
}

void choose_predicted_relations(Dataset& data, const ReadOptions& options) {
  std::vector<Relation>& relations = data.schema.relations;
  const std::vector<std::string>& chosen = options.link_relations;
  if (!chosen.empty() && (data.task != Task::link || relations.empty())) {
    throw InputError("--link-relations is for --task link on edges that have types; leave it out");
  }
  if (data.task != Task::link || relations.empty() || (chosen.empty() && !data.split)) return;
  const ListedEdges& edges = listed_of(data);
  const auto split = data.split.span<Part>();
  if (!options.trained) {
    for (Relation& relation : relations) relation.is_predicted = false;
    for (Index e = 0; chosen.empty() && e < edges.size(); ++e) {
      if (split[e] != Part::none) relations[edges.relation(e)].is_predicted = true;
    }
  }
  for (const std::string& name : chosen) mark_predicted(relations, name);
  // The others' training edges only carry messages, and their held-out ones stay out.
  std::vector<NodeId> kept;
  for (NodeId e = 0; e < std::ssize(split); ++e) {
    const bool is_predicted = relations[edges.relation(e)].is_predicted;
    if (!is_predicted && split[e] == Part::train) split[e] = Part::none;
    if (is_predicted || split[e] == Part::none) kept.push_back(e);
  }
  if (kept.size() < split.size()) take_edges(data, kept);
}

void require_edges(const ListedEdges& edges, const Path& path) {
  if (edges.size() == 0) fail_in(path, "it has no edges to learn from; give it some");
}

void require_one_type_of_node(const Dataset& data) {
  const Schema& schema = data.schema;
  if (!may_name_two_types(schema.source.name, schema.target.name)) return;
  const ListedEdges& edges = listed_of(data);
  std::vector<bool> is_source(data.graph.nodes());
  for (const NodeId node : edges.sources) is_source[node] = true;
  // A word that stands at both ends is one node's name, but two tables may both count from 1.
  const auto is_shared_word = [&](NodeId node) {
    return is_source[node] && data.nodes.names &&
           kind_of(data.nodes.names->names()[node]) == Kind::word;
  };
  if (std::ranges::any_of(edges.targets, is_shared_word)) return;
  fail_in(data.graph_source,
          fmt::format("{} and {} may be two types of node; name them as in --node-types user,item, "
                      "or add --node-types none if they are one",
                      schema.source.describe(), schema.target.describe()));
}

void note_dropped_edges(const Dataset& data, const ReadOptions& options) {
  if (data.dropped_edges == 0) return;
  options.text.observer.note(
      data.graph_source, fmt::format("{} of its edges {} dropped, for an unknown node or relation",
                                     data.dropped_edges, data.dropped_edges == 1 ? "is" : "are"));
}

}  // namespace vicinal
