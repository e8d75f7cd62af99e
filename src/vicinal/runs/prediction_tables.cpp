#include "vicinal/runs/prediction_tables.hpp"

#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/gnn/link_scores.hpp"
#include "vicinal/graph/draw_split.hpp"
#include "vicinal/graph/formats/named_edges.hpp"
#include "vicinal/graph/formats/write_nodes.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::runs {
namespace {

void append(std::vector<OutputColumn>& columns, std::vector<OutputColumn> more) {
  std::ranges::move(more, std::back_inserter(columns));
}

std::vector<OutputColumn> class_columns(const Checkpoint& model, const Tensor& probabilities) {
  const std::vector<std::string>& names = model.class_names;
  const auto label = [probabilities, rows = probabilities.matrix()](Index row) {
    return likeliest(rows.row(row), rows.columns);
  };
  const ConstMatrix rows = probabilities.matrix();
  std::vector<OutputColumn> columns{
      class_column("label", names, label),
      {"probability", OutputColumn::Real([=](Index row) { return rows.row(row)[label(row)]; }), 6}};
  // In full, so that rows can be ranked where they are all but certain.
  std::vector<std::string> headings = numbered("probability", rows.columns);
  for (std::size_t c = 0; c < names.size(); ++c) headings[c] = "probability_" + names[c];
  append(columns, columns_of(probabilities, headings));
  const Readout& readout = model.readout;
  if (!readout.threshold || !readout.positive_class) return columns;
  const auto decide = [rows, positive = *readout.positive_class,
                       threshold = *readout.threshold](Index row) {
    std::vector own(rows.row(row), rows.row(row) + rows.columns);
    own[positive] = own[positive] >= threshold ? 2 : -1;
    return likeliest(own.data(), rows.columns);
  };
  columns.push_back(class_column("decision", names, decide));
  return columns;
}

std::vector<OutputColumn> multilabel_columns(const Tensor& probabilities) {
  std::vector<OutputColumn> columns{
      {"labels", OutputColumn::Text([rows = probabilities.matrix()](Index row) {
         std::vector<NodeId> labels = all_up_to(rows.columns);
         std::erase_if(labels, [&](NodeId label) { return rows.row(row)[label] <= 0.5F; });
         return fmt::format("{}", fmt::join(labels, " "));
       })}};
  append(columns, columns_of(probabilities, numbered("probability", probabilities.columns())));
  return columns;
}

/// Where there are types, those of the type or the relation that was trained on.
std::vector<NodeId> rows_to_write(const Dataset& data, const Checkpoint& model, Level level,
                                  Index count, bool are_embeddings) {
  std::vector<NodeId> rows = all_up_to(count);
  const auto& schema = model.preparation.schema;
  if (data.types.empty() || are_embeddings || !schema) return rows;
  const std::vector<NodeId> starts = type_starts(data);
  std::erase_if(rows, [&](NodeId row) {
    if (level == Level::edges) return !is_predicted(data, row);
    return row < starts[schema->labelled_type] || row >= starts[schema->labelled_type + 1];
  });
  return rows;
}

Embeddings on_device(Context& context, const Checkpoint& model, const Tensor& embeddings) {
  const auto vectors = model.weights.find("decoder.rel_emb");
  return {context.to_device(embeddings),
          vectors == model.weights.end() ? Tensor() : context.to_device(vectors->second)};
}

/// With the columns of these edges' ends, and their scores.
Predicted table_of_pairs(const Dataset& data, const Checkpoint& model, ListedEdges edges,
                         const Tensor& scores) {
  Dataset pairs;
  std::tie(pairs.nodes, pairs.types, pairs.schema.relations) =
      std::tie(data.nodes, data.types, data.schema.relations);
  pairs.listed = std::move(edges);
  Predicted table{.rows = scores.size(),
                  .columns = item_columns(pairs, Level::edges, std::identity()),
                  .array = scores};
  append(table.columns, columns_of(scores.reshape({scores.size(), 1}), {"score"}));
  if (!model.readout.is_calibrated) return table;
  table.columns.push_back(
      {"probability", OutputColumn::Real([all = scores.data<float>()](Index row) {
         return 1 / (1 + std::exp(-all[row]));
       })});
  return table;
}

Predicted table_of_top(const Dataset& data, const Checkpoint& model, Context& context,
                       const Embeddings& embeddings, Index count) {
  std::vector<NodeId> seen = all_up_to(listed_of(data).size());
  std::erase_if(seen, [split = data.split.data<Part>()](NodeId e) {
    return split != nullptr && split[e] > Part::train;
  });
  const Queries known = Queries::known(data, seen);
  const Queries asked = known.for_top(data);
  count = std::min(count, data.graph.nodes());
  const auto [nodes, scores] = Candidates(context, embeddings, asked, known, true).top(count);
  ListedEdges edges;
  std::vector<float> kept;
  std::vector<NodeId> ranks;
  for (Index i = 0; const NodeId node : nodes.span<const NodeId>()) {
    const Index query = i++ / count;
    if (node < 0) continue;
    edges.sources.push_back(asked.node(query));
    edges.targets.push_back(node);
    edges.relations.push_back(asked.relation(query));
    kept.push_back(scores.data<float>()[i - 1]);
    ranks.push_back(static_cast<NodeId>(i - query * count));
  }
  Predicted table = table_of_pairs(data, model, std::move(edges), Tensor::of(kept));
  table.columns.push_back(
      {"rank", OutputColumn::Whole([ranks = std::move(ranks)](Index row) { return ranks[row]; })});
  table.report = {{{"queries", asked.size()}, {"top", count}},
                  line("predicted", fmt::format("the best {} new links for {}", count,
                                                counted(asked.size(), "query", "queries")))};
  return table;
}

}  // namespace

Predicted table_of_outputs(const Dataset& data, const Checkpoint& model, const Tensor& outputs,
                           bool are_embeddings, const std::optional<std::vector<NodeId>>& nodes) {
  const Level level = level_of_outputs(model.architecture, are_embeddings);
  const Task task = model.readout.task;
  const auto rows = std::make_shared<const std::vector<NodeId>>(
      nodes ? *nodes : rows_to_write(data, model, level, outputs.rows(), are_embeddings));
  Predicted table{.rows = std::ssize(*rows),
                  .columns = item_columns(data, level, [rows](Index row) { return (*rows)[row]; }),
                  .array = std::ssize(*rows) == outputs.rows()
                               ? outputs
                               : take_rows(outputs, Tensor::of(*rows))};
  if (level == Level::graphs) table.names = data.graphs;
  if (nodes) {
    NameIndex names;
    for (const NodeId node : *nodes) names.add(data.nodes.id_of(node));
    table.names = {.count = table.rows,
                   .names = std::make_shared<const NameIndex>(std::move(names))};
  } else if (level == Level::nodes) {
    const auto& schema = model.preparation.schema;
    table.names = table.rows < outputs.rows() && schema ? data.types[schema->labelled_type].nodes
                                                        : data.nodes;
  }
  const Index width = outputs.columns();
  append(table.columns,
         are_embeddings || task == Task::regression
             ? columns_of(table.array, numbered(are_embeddings ? "embedding" : "value", width))
         : task == Task::classes ? class_columns(model, table.array)
                                 : multilabel_columns(table.array));
  const std::string what =
      are_embeddings ? fmt::format("embeddings of width {}", width) : count_outputs(width, task);
  table.report = {.json = {{fmt::format("{}s", noun_of(level)), table.rows},
                           {are_embeddings ? "width" : "classes", width}},
                  .text = line("predicted", fmt::format("{} for {}", what,
                                                        counted(table.rows, noun_of(level))))};
  return table;
}

Predicted table_of_links(const Dataset& data, const Checkpoint& model, const Tensor& embeddings,
                         const PredictRequest& request, const Session& session) {
  Context context(session.job().device());
  const Embeddings placed = on_device(context, model, embeddings);
  if (request.top > 0) return table_of_top(data, model, context, placed, request.top);
  ReadOptions options{.weight_column = std::string(no_column),
                      .text = session.reading(Needs::graph).files.text};
  std::array<std::string, 2> ends{data.schema.source.name, data.schema.target.name};
  const auto relation = std::ranges::find_if(data.schema.relations, &Relation::is_predicted);
  if (!data.types.empty() && relation != data.schema.relations.end()) {
    ends = {data.schema.types[relation->source_type].name,
            data.schema.types[relation->target_type].name};
  }
  ListedEdges pairs = find_edges(
      read_named_edges(request.pairs, options, !data.schema.relations.empty(), ends), data);
  const Tensor scores = context.download(plan_pair_scores(context, placed, pairs)());
  Predicted table = table_of_pairs(data, model, std::move(pairs), scores);
  table.report = {{{"pairs", table.rows}},
                  line("predicted", "scores for " + counted(table.rows, "pair"))};
  return table;
}

}  // namespace vicinal::runs
