#include "vicinal/gnn/predict.hpp"

#include <fmt/format.h>

#include "vicinal/gnn/pieces.hpp"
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
  const std::optional<Features>& of_edges =
      model.head_features > 0 ? view.whole().edge_features : data.edge_features;
  const Index read = std::max(model.edge_features, model.head_features);
  if (const Index given = width_of(of_edges); read > 0 && given != read) {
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

void require_finite(const Tensor& rows, Precision precision) {
  if (find_not_finite(rows)) {
    throw InputError(
        fmt::format("the logits overflow; scale the features as they were for training{}",
                    precision == Precision::fp16 ? ", or use a wider --precision" : ""));
  }
}

bool gives_embeddings(const Model& model, const PredictOptions& options) {
  return options.embeddings || model.architecture().decoder != Decoder::none;
}

Prediction predict_at_once(const Model& model, std::span<const ViewShard> views,
                           const PredictOptions& options) {
  const Level level = level_of_outputs(model.architecture(), options.embeddings);
  Tuning once = options.tuning;
  once.order = VisitOrder::as_given;
  BoundNetwork bound(model, views.front(), {options.precision, once, options.stream_features});
  const nn::Network::Outputs outputs = bound.network().forward();
  const ir::Program program(
      {gives_embeddings(model, options) ? outputs.embeddings : outputs.logits});
  Prediction prediction;
  for (const ViewShard& view : views) {
    const GraphShard& graph = view.data.graph;
    Bindings bindings = bound.bind(view);
    const Executable once_through(program, bindings, {.captures = false});
    once_through.run();
    Tensor rows = graph.context().download(once_through.result(0));
    require_finite(rows, options.precision);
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

Prediction predict_in_pieces(const Model& model, std::span<const ViewShard> views,
                             const PredictOptions& options) {
  const bool of_edges = level_of_outputs(model.architecture(), options.embeddings) == Level::edges;
  const std::vector<NodeId> asked = options.nodes
                                        ? *options.nodes
                                        : all_up_to(of_edges ? count_items(views.front().whole())
                                                             : views.front().data.graph.nodes());
  Prediction prediction{.outputs = {}, .facts = {.is_in_pieces = true}};
  for (const ViewShard& view : views) {
    view.forget_plans();
    std::vector<NodeId> places = all_up_to(std::ssize(asked));
    std::erase_if(places, [&](NodeId place) {
      return views.size() > 1 && !std::ranges::binary_search(view.view().items, asked[place]);
    });
    // Only a part of the graph is read, and once, unless all nodes are asked for.
    const Communicator& rank = view.data.graph.communicator();
    const auto stored = std::make_shared<StoredView>(
        view, options.nodes && rank.context().on_gpu() ? Budget{0, 0} : usual_budget(rank));
    const Tensor rows = Pieces(model, stored, options.precision, take_items(asked, places),
                               gives_embeddings(model, options))
                            .run();
    require_finite(rows, options.precision);
    if (!prediction.outputs) prediction.outputs = with_rows(rows, std::ssize(asked));
    scatter_rows(rows, places, false, prediction.outputs);
  }
  return prediction;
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
  const GraphShard& graph = views.front().data.graph;
  const bool may_cut = architecture.level != Level::graphs && graph.communicator().size() == 1;
  if (options.nodes && level != Level::nodes) {
    throw InputError("--nodes is for the outputs of nodes; leave it out");
  }
  if (options.nodes && !may_cut) throw InputError("--nodes runs on one rank; leave out --ranks");
  try {
    if (!may_cut ||
        (!options.nodes && !lacks_room_for_all(graph, architecture, options.precision))) {
      return predict_at_once(model, views, options);
    }
  } catch (const MemoryError&) {
    if (!may_cut) throw;
  }
  return predict_in_pieces(model, views, options);
}

Prediction predict(const Model& model, const DatasetShard& data, const PredictOptions& options) {
  return predict(model, std::array{ViewShard(data)}, options);
}

}  // namespace vicinal
