#include "vicinal/runs/predict.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/gnn/balance.hpp"
#include "vicinal/graph/draw_split.hpp"
#include "vicinal/graph/formats/node_list.hpp"
#include "vicinal/graph/formats/read_times.hpp"
#include "vicinal/runs/prediction_tables.hpp"
#include "vicinal/runs/problem.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::runs {
namespace {

/// Another graph may lack some of the classes, and so number the rest differently.
void number_classes_as(const std::vector<std::string>& names, Dataset& data) {
  if (data.class_names.empty() || data.class_names == names) return;
  std::vector<std::int32_t> numbers;
  for (const std::string& name : data.class_names) {
    const auto found = std::ranges::lower_bound(names, name);
    if (found == names.end() || *found != name) {
      throw InputError(fmt::format("it has no class {}", quote(name)));
    }
    numbers.push_back(static_cast<std::int32_t>(found - names.begin()));
  }
  for (std::int32_t& label : data.labels.span<std::int32_t>()) {
    if (label != unlabelled) label = numbers[label];
  }
  data.classes = std::ssize(names);
}

/// A converted data set may hold the same columns of labels in another order.
void order_labels_as(const std::vector<std::string>& names, Dataset& data) {
  const std::vector<std::string>& own = data.schema.labels;
  if (data.task == Task::classes || std::ssize(own) != data.classes ||
      !std::ranges::is_permutation(names, own)) {
    return;
  }
  std::vector<NodeId> order(names.size());
  std::ranges::transform(names, order.begin(), [&](const std::string& name) {
    return static_cast<NodeId>(std::ranges::find(own, name) - own.begin());
  });
  data.labels = Features(data.labels).take_columns(order).dense();
}

/// Labels that cannot judge the logits are no reason to withhold those.
Report report_quality(Dataset data, const Checkpoint& model, const Tensor& logits,
                      const Session& session) {
  Readout readout = model.readout;
  const Task task = readout.task;
  try {
    if (!data.why_no_labels.empty()) throw InputError(data.why_no_labels);
    if (!data.labels || !data.split) return {};
    number_classes_as(model.class_names, data);
    if (const auto& schema = model.preparation.schema) order_labels_as(schema->labels, data);
  } catch (const InputError& error) {
    session.say(fmt::format("Nothing is scored, since the labels do not suit the model ({}).",
                            error.what()));
    return {};
  }
  if (task == Task::classes ? data.classes > logits.columns() : data.classes != logits.columns()) {
    session.say(fmt::format("Nothing is scored, since the data set has {} and the model {}.",
                            count_outputs(data.classes, task),
                            count_outputs(logits.columns(), task)));
    return {};
  }
  if (task == Task::classes && !model.preparation.schema) {
    readout.positive_class = usual_positive_class(
        count_training_classes(task, logits.columns(), data.labels, data.split),
        !model.class_names.empty());
  }
  std::vector<Rating> ratings;
  for (const Metric metric : fitting_metrics(readout, usual_metric(task))) {
    ratings.push_back({metric, rate(metric, {readout, logits, data.labels, data.split})});
  }
  return report_ratings(ratings, readout, model.class_names);
}

void require_fit(const PredictRequest& request, Task task) {
  const int asked = (request.pairs.empty() ? 0 : 1) + (request.top > 0 ? 1 : 0);
  if (task != Task::link && asked > 0) {
    throw InputError("--pairs and --top are for a model of links; train one with --task link");
  }
  if (task == Task::link && asked + (request.embeddings ? 1 : 0) != 1) {
    throw InputError(
        "this model predicts links; give one of --pairs FILE, --top K and --embeddings");
  }
}

/// By the time of a prediction all edges are known, unless its own options put the clock back.
void split_if_asked(Dataset& data, ReadOptions files) {
  if (files.time_columns.empty() && files.split_at.empty()) return;
  files.trained = data.schema;
  add_trained_spellings(files);
  require_times(data, files);
  if (data.split) return;
  if (!data.labels && data.task != Task::link) {
    throw InputError(
        "a split by time is of what has labels, and nothing has; leave out --time-column and "
        "--split-at");
  }
  data.split = split_by_time(data, time_cuts(files));
}

Dataset read_for(const Checkpoint& checkpoint, const Session& session,
                 const DatasetSource& source) {
  const Architecture& model = checkpoint.architecture;
  DatasetOptions reading =
      reading_as_trained(session.reading(Needs::features), checkpoint.preparation);
  reading.labels = LabelUse::optional;
  reading.task = checkpoint.readout.task;
  reading.level = model.level;
  reading.reads_structure = checkpoint.preparation.schema.has_value();
  reading.has_class_names = !checkpoint.class_names.empty();
  reading.reads_edge_features = model.edge_features > 0 || model.head_features > 0;
  reading.holders = session.processes();
  Dataset data = source(reading);
  conform(data, checkpoint.preparation, model, reading.files);
  session.warn_of_unread_weights(data.graph, model);
  split_if_asked(data, session.options().files);
  return data;
}

/// Where there are types, its ids are of the labelled one, or for embeddings TYPE:ID.
std::optional<std::vector<NodeId>> listed_nodes(const PredictRequest& request, const Dataset& data,
                                                const Checkpoint& model, const Session& session) {
  if (request.nodes.empty()) return std::nullopt;
  if (!request.pairs.empty() || request.top > 0) {
    throw InputError("--nodes does not go with --pairs or --top; leave it out");
  }
  const auto& schema = model.preparation.schema;
  const bool is_of_type = !data.types.empty() && !request.embeddings && schema;
  const Index type = schema && is_of_type ? schema->labelled_type : 0;
  const Dataset& own = is_of_type ? data.types[type] : data;
  Nodes known = own.nodes;
  known.count = own.graph.nodes();
  std::vector<NodeId> nodes = read_node_list(request.nodes, known, own.schema.id.name,
                                             session.reading(Needs::graph).files.text);
  for (const NodeId first = type_starts(data)[type]; NodeId& node : nodes) node += first;
  return nodes;
}

}  // namespace

Checkpoint read_model(const Path& path) {
  if (is_folder(path / "run-1") && !is_there(path / model_file)) {
    fail_in(path, "it holds several runs; name one, such as " + (path / "run-1").string());
  }
  return read_checkpoint(is_folder(path) ? path / model_file : path);
}

Predicted predict(const PredictRequest& request, const Session& session,
                  const Checkpoint& checkpoint, const DatasetSource& source) {
  const Preparation& trained = checkpoint.preparation;
  const Task task = checkpoint.readout.task;
  require_fit(request, task);
  const Dataset data = read_for(checkpoint, session, source);
  const std::vector<View> views = views_of(data, {.adds_reverses = trained.adds_reverses,
                                                  .is_for_training = false,
                                                  .holdout = trained.holdout});
  const auto nodes = listed_nodes(request, data, checkpoint, session);
  Prediction prediction{};
  Report devices;
  session.on_views(data, views, [&](std::vector<ViewShard>& shards) {
    for (ViewShard& shard : shards) {
      scale_features(shard.data, trained.scale);
      if (trained.normalize_features || request.normalize_features) normalize_features(shard.data);
    }
    const GraphShard& graph = shards.front().data.graph;
    for (const auto& [name, tensor] : checkpoint.weights) {
      graph.communicator().require_same("the model", tensor);
    }
    const Model model(graph.context(), checkpoint.architecture, checkpoint.weights);
    const Prediction mine =
        vicinal::predict(model, shards,
                         {.embeddings = request.embeddings,
                          .precision = session.options().precision,
                          .tuning = session.tuning(graph, checkpoint.architecture),
                          .nodes = nodes});
    if (graph.communicator().rank() != 0) return;
    prediction = mine;
    devices = report_devices(graph.communicator());
  });
  if (!session.speaks()) return {};

  Report quality;
  if (!request.embeddings && task != Task::link) {
    if (!nodes) quality = report_quality(data, checkpoint, prediction.outputs, session);
    checkpoint.readout.apply(prediction.outputs);
  }
  Predicted table =
      task == Task::link && !request.embeddings
          ? table_of_links(data, checkpoint, prediction.outputs, request, session)
          : table_of_outputs(data, checkpoint, prediction.outputs, request.embeddings, nodes);
  Report report = report_model(checkpoint.architecture, task, session.options().precision);
  report += report_edges(data, trained.adds_reverses);
  report += table.report;
  report += quality;
  report += devices;
  report.json["in_pieces"] = prediction.facts.is_in_pieces;
  report +=
      report_exchange(session.job().ranks(), prediction.facts.tuning, prediction.facts.rows_moved);
  table.report = report += report_features(prediction.facts.feature_form);
  return table;
}

}  // namespace vicinal::runs
