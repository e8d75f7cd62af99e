#include "vicinal/gnn/predict.hpp"

#include <fmt/format.h>

#include "vicinal/graph/rows.hpp"

namespace vicinal {
namespace {

void require_fit(const Architecture& model, const ViewShard& view, const PredictOptions& options) {
  const DatasetShard& data = view.data;
  if (features_of(data).columns() != model.widths.front()) {
    throw InputError(
        fmt::format("the model reads {} features for each node, but the data set has "
                    "{}; use the features that it was trained on",
                    model.widths.front(), features_of(data).columns()));
  }
  const Tensor& of_edges =
      model.head_features > 0 ? view.whole().edge_features : data.edge_features;
  const Index read = std::max(model.edge_features, model.head_features);
  if (const Index given = of_edges ? of_edges.columns() : 0; read > 0 && given != read) {
    throw InputError(
        fmt::format("the model reads {} features for each edge, but the data set has {}; use the "
                    "edge features that it was trained on",
                    read, given));
  }
  if (options.embeddings && model.widths.size() == 2 && model.decoder == Decoder::none) {
    throw InputError(
        "--embeddings are what the last layer reads, but this model has one layer; train with "
        "--layers 2");
  }
}

/// Row i goes to row `to[i]`; or if there are as many as in `all`, those rows go to their own.
void scatter_rows(const Tensor& rows, const std::vector<NodeId>& to, bool are_all,
                  const Tensor& all) {
  const ConstMatrix from = rows.matrix();
  const Matrix whole = all.matrix();
  for (Index i = 0; const NodeId item : to) {
    std::copy_n(from.row(are_all ? item : i++), from.columns, whole.row(item));
  }
}

}  // namespace

Level level_of_outputs(const Architecture& model, bool embeddings) {
  return model.level == Level::edges && (embeddings || !model.has_head()) ? Level::nodes
                                                                          : model.level;
}

Prediction predict(const Model& model, std::span<const ViewShard> views,
                   const PredictOptions& options) {
  const Architecture& architecture = model.architecture();
  const Level level = level_of_outputs(architecture, options.embeddings);
  // Of a split by time, the last has seen most.
  if (level != architecture.level) views = views.last(1);
  require_fit(architecture, views.front(), options);
  Tuning once = options.tuning;
  once.order = VisitOrder::as_given;
  BoundNetwork bound(model, views.front(), {options.precision, once, options.stream_features});
  const nn::Network::Outputs outputs = bound.network().forward();
  const ir::Value wanted =
      options.embeddings || level != architecture.level ? outputs.embeddings : outputs.logits;
  const ir::Program program({wanted});
  Prediction prediction;
  for (const ViewShard& view : views) {
    const GraphShard& graph = view.data.graph;
    Bindings bindings = bound.bind(view);
    const Executable once_through(program, bindings, {.captures = false});
    once_through.run();
    Tensor rows = graph.context().download(once_through.result(0));
    if (find_not_finite(rows)) {
      throw InputError(
          fmt::format("the logits overflow; scale the features as they were for training{}",
                      options.precision == Precision::fp16 ? ", or use a wider --precision" : ""));
    }
    rows = level == Level::nodes ? graph.collect(rows) : stack_rows(graph.communicator(), rows);
    if (!rows || views.size() == 1) {
      prediction.outputs = rows;
      continue;
    }
    if (!prediction.outputs) prediction.outputs = with_rows(rows, count_items(view.whole()));
    scatter_rows(rows, view.view().items, level == Level::nodes, prediction.outputs);
  }
  prediction.facts = bound.facts();
  return prediction;
}

Prediction predict(const Model& model, const DatasetShard& data, const PredictOptions& options) {
  return predict(model, std::array{ViewShard(data)}, options);
}

}  // namespace vicinal
