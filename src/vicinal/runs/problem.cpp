#include "vicinal/runs/problem.hpp"

#include <fmt/format.h>

#include "vicinal/gnn/balance.hpp"
#include "vicinal/gnn/fit.hpp"
#include "vicinal/graph/draw_split.hpp"
#include "vicinal/graph/formats/read_times.hpp"
#include "vicinal/graph/formats/write_nodes.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/nn/network.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::runs {
namespace {

/// Above this, weights for each node and each relation give way to one embedding for each node.
constexpr Index most_nodes_times_relations = 1 << 22;

void refuse_misfits(const TrainRequest& request, const Dataset& data) {
  const auto needs = [](const char* option, bool is_given, bool fits, const char* use) {
    if (is_given && !fits) throw InputError(fmt::format("{} is for {}; leave it out", option, use));
  };
  const bool is_link = data.task == Task::link;
  const bool has_graphs = data.level == Level::graphs;
  if (!is_link && data.classes == 0) throw InputError("every label is empty; fill some in");
  needs("--decoder", request.decoder.has_value(), is_link, "--task link");
  needs("--link-loss", request.link_loss.has_value(), is_link, "--task link");
  needs("--negatives", request.negatives.has_value(), is_link, "--task link");
  needs("--batch-size", request.batch_size.has_value(), has_graphs || !request.fanouts.empty(),
        "labels on whole graphs, or for --fanout");
  needs("--normalize-features", request.normalize_features, !has_graphs, "one graph");
}

/// Unless they are given, the layers or else the hops are as many as the fan-outs.
void suit_to_fanouts(ModelRequest& model, Index hops) {
  const auto setting =
      model.type->defaults.hops ? &Hyperparameters::hops : &Hyperparameters::layers;
  if (hops == 0 || model.settings.*setting) return;
  ModelRequest tried = model;
  for (Index count = 1; count <= hops + 1; ++count) {
    tried.settings.*setting = count;
    bool fits = false;
    if (!attempt([&] {
          fits = nn::traits_of(architecture_of(options_for(tried), 2, 2, 1)).hops == hops;
        }) &&
        fits) {
      model = tried;
      return;
    }
  }
}

const char* usual_model(const Dataset& data, bool links_embeddings, bool predicts_several) {
  if (links_embeddings) return predicts_several ? "mlp" : "lightgcn";
  if (!data.schema.relations.empty()) return "rgcn";
  // An edge's label mostly turns on its ends' own features, which a GCN mixes with the others'.
  return data.level == Level::edges && data.task != Task::link ? "sage" : "gcn";
}

/// Embeddings that are all a model has must move far in few steps, and so overfit unless they have
/// a prior. Its weight is that of a quarter of an edge, whatever their number.
void suit_to_knowledge_graph(ModelRequest& model, Index training_edges) {
  Hyperparameters& settings = model.settings;
  const auto suggest = [](auto& setting, auto value) { setting = setting.value_or(value); };
  suggest(settings.weight_decay, 0.25 / static_cast<double>(std::max<Index>(training_edges, 1)));
  if (!model.residual && !model.feed_forward && !model.norm) {
    suggest(settings.layers, model.type->least_layers);
  }
  if (model.type->relations == Relations::ignored && !model.input_map) {
    suggest(settings.hidden, Index{128});
    return suggest(settings.lr, 0.1);
  }
  suggest(settings.embedding_lr, 0.1);
  suggest(settings.lr, 0.003);
}

Report report_inputs(const Preparation& preparation) {
  Index scaled = preparation.scale.scaled_columns();
  for (const Preparation& type : preparation.types) scaled += type.scale.scaled_columns();
  Report report{
      {{"learned_embeddings", preparation.has_embeddings()}, {"scaled_features", scaled}}};
  if (preparation.has_embeddings()) {
    report.text =
        line("features", preparation.embedded
                             ? "none, so each node has a learned embedding"
                             : "each node of a type that has none has a learned embedding");
  }
  if (preparation.reads_degrees) {
    report.text = line("features", "none, so each node has its degree");
  }
  if (scaled > 0) {
    report.text += line("scaled", counted(scaled, "feature") + ", by the training nodes");
  }
  return report;
}

}  // namespace

void require_times(const Dataset& data, const ReadOptions& files) {
  if (files.time_columns.empty()) throw InputError("--split-at needs --time-column; add that");
  if (!item_times(data).empty()) return;
  throw InputError(
      fmt::format("--time-column is {}, which the {}s' table lacks; name one of its columns",
                  quote(files.time_columns.front()), noun_of(data.level)));
}

std::vector<Index> parse_fanouts(const std::string& list) {
  std::vector<Index> fanouts;
  for (const std::string& item : items_of(list)) {
    fanouts.push_back(item == "all" ? -1 : parse_integer(item).value_or(0));
    if (fanouts.back() >= 1 || fanouts.back() == -1) continue;
    throw InputError(fmt::format(
        "--fanout has {}; give numbers such as 15,10,5, or -1 for all neighbours", quote(item)));
  }
  return fanouts;
}

bool check_request(const TrainRequest& request) {
  ModelRequest widest = request.model;
  if (widest.type == nullptr && widest.settings.blocks) widest.type = parse_model_type("rgcn");
  widest.input_map = true;
  widest.level = Level::graphs;
  return architecture_of(options_for(widest), 1, 1, 1).edge_features > 0;
}

Problem::Problem(Dataset given, const TrainRequest& request, const Session& session,
                 const SavedRun* resumed)
    : data(std::move(given)),
      precision_(session.options().precision),
      is_format_1_(resumed != nullptr && !resumed->schema) {
  refuse_misfits(request, data);
  if (!is_format_1_) {
    sort_nodes_by_name(data);
    order.sort_labels(data);
  }
  sort_listed_edges(data);
  settle_split(request.seed, session);
  const Report split = std::exchange(report, {});
  if (resumed == nullptr) fit_columns(data);
  // A run that is resumed reads the features as they are now, and must find the same order.
  if (resumed == nullptr && data.edge_features) sort_listed_edges(data);
  if (!is_format_1_) order.sort_columns(data);
  Schema schema = data.schema;
  schema.weighted = data.graph.weighted();
  schema.symmetric = data.graph.symmetric();
  preparation = {request.normalize_features, data.direction, std::move(schema)};
  preparation.holdout =
      holdout_of(data, is_split_drawn_ ? std::optional(request.seed) : std::nullopt);
  preparation.adds_reverses = data.schema.relations.empty() || !session.options().files.directed;
  const bool is_left_alone =
      request.scale_features == Scaling::automatic && (request.normalize_features || is_format_1_);
  fit_preparation(data, preparation, {request.scale_features, !is_left_alone});
  views = views_of(data, {preparation.adds_reverses, true,
                          request.batch_size.value_or(ViewOptions().batch_size), request.seed});
  for (View& view : views) keep_transpose(view.data, session.job());
  report = report_edges(data, preparation.adds_reverses);
  report += report_inputs(preparation);
  report += split;
}

void Problem::settle_split(std::uint64_t seed, const Session& session) {
  // A run that is resumed need not repeat them.
  ReadOptions files = session.options().files;
  files.trained = data.schema;
  add_trained_spellings(files);
  const bool is_by_time = !files.time_columns.empty();
  is_split_drawn_ = !data.split;
  if (is_by_time || !files.split_at.empty()) require_times(data, files);
  if (!files.split_at.empty() && !is_split_drawn_) {
    throw InputError(
        "the data set has a split of its own; leave out --split-at, or add --split none");
  }
  if (is_split_drawn_ && files.split_index > 0) {
    throw InputError(
        "--split-index chooses among a data set's splits, and this has none; leave it out");
  }
  const char* kind = "given";
  std::string remark = is_by_time ? ", by time" : "";
  if (is_split_drawn_ && is_by_time) {
    kind = "time";
    data.split = split_by_time(data, time_cuts(files));
  } else if (is_split_drawn_) {
    const bool is_link = data.task == Task::link;
    kind = data.level == Level::edges ? "random" : "stratified";
    remark = fmt::format(", drawn by seed {}", seed);
    session.say(fmt::format("The data set has no split, so a {} one is drawn {} by seed {}.", kind,
                            is_link ? "85 : 5 : 10" : "60 : 20 : 20", seed));
    data.split = data.level == Level::edges ? split_by_pairs(data, seed)
                                            : stratified_split({data.labels, data.task}, seed);
  }
  report = report_split(data, remark);
  report.json["split"] = kind;
}

ModelRequest Problem::suited_model(const TrainRequest& request) const {
  const std::vector<Relation>& relations = data.schema.relations;
  ModelRequest model = request.model;
  const bool has_several = std::ranges::count_if(relations, &Relation::is_predicted) > 1;
  const bool links_embeddings =
      data.task == Task::link && preparation.has_embeddings() &&
      std::ranges::all_of(preparation.types, &Preparation::has_embeddings);
  if (model.type == nullptr) {
    model.type = parse_model_type(
        model.settings.blocks ? "rgcn" : usual_model(data, links_embeddings, has_several));
  }
  model.level = data.level;
  if (data.task == Task::link) {
    model.decoder = request.decoder.value_or(has_several ? Decoder::distmult : Decoder::dot);
  }
  suit_to_fanouts(model, std::ssize(request.fanouts));
  if (links_embeddings && has_several) {
    suit_to_knowledge_graph(model, count_part(data.split, Part::train));
  }
  if (model.settings.embedding_lr && !preparation.has_embeddings()) {
    throw InputError("--embedding-lr is for nodes without features; leave it out");
  }
  model.input_map = model.input_map || model.settings.embedding_lr.has_value();
  const bool are_many = data.graph.nodes() * std::ssize(relations) > most_nodes_times_relations;
  if (preparation.has_embeddings() && model.type->relations != Relations::ignored &&
      (data.level == Level::edges || are_many)) {
    model.input_map = true;
  }
  return model;
}

/// A run of format 1 keeps the defaults that it began with.
void Problem::suit_to_labels(TrainOptions& options, const TrainRequest& request) const {
  const ClassCounts counts =
      count_training_classes(data.task, data.classes, data.labels, data.split);
  options.metric = request.metric.value_or(data.task == Task::link ? link_metric(data)
                                           : is_format_1_ ? usual_metric(data.task)
                                                          : suited_metric(data.task, counts));
  if (request.positive_class) {
    options.positive_class = parse_positive_class(*request.positive_class, data);
  } else if (is_format_1_ && data.task == Task::classes && data.classes == 2) {
    options.positive_class = 1;
  } else if (data.task == Task::classes) {
    options.positive_class = usual_positive_class(counts, !data.class_names.empty());
  }
  if (request.class_weights) {
    options.class_weights = parse_class_weights(*request.class_weights, data);
  }
}

TrainOptions Problem::options(const TrainRequest& request) const {
  TrainOptions options = options_for(suited_model(request));
  Architecture& model = options.model;
  model.node_types = std::max<Index>(std::ssize(data.types), 1);
  model.relation_targets = relation_targets(data, preparation.adds_reverses);
  if (data.task == Task::link) {
    model.link_relations = std::max<Index>(std::ssize(data.schema.relations), 1);
    const bool ranks =
        request.metric ? !is_ranking(*request.metric) : !data.schema.relations.empty();
    options.link_loss = request.link_loss.value_or(ranks ? LinkLoss::softmax : LinkLoss::logistic);
    options.negatives = request.negatives.value_or(options.link_loss == LinkLoss::softmax ? 8 : 1);
  } else if (data.level == Level::edges && data.edge_features) {
    model.head_features = data.edge_features->columns();
  }
  options.epochs = request.epochs.value_or(options.epochs);
  options.patience = request.patience.value_or(0);
  options.warmup = request.warmup;
  options.adam.is_decoupled = request.is_adamw;
  options.adam.schedule = request.schedule;
  options.seed = request.seed;
  options.fanouts = request.fanouts;
  options.batch_size = request.batch_size.value_or(options.batch_size);
  options.has_embeddings = preparation.has_embeddings();
  options.precision = precision_;
  suit_to_labels(options, request);
  return options;
}

Architecture Problem::architecture(const TrainOptions& options) const {
  return architecture_of(options, features_of(data).columns(), data.classes,
                         views.empty() ? 0 : width_of(views.front().data.edge_features));
}

void Problem::prepare(ViewShard& view) const {
  DatasetShard& shard = view.data;
  scale_features(shard, preparation.scale, order.features());
  const bool normalizes = preparation.normalize_features;
  const float least =
      normalizes ? shard.graph.communicator().min(features_of(shard).smallest()) : 0;
  if (normalizes) shard.features = features_of(shard).normalized(least);
  view.prepare = [this, normalizes, least](const Features& rows) {
    const Features own = scaled(rows, preparation.scale, order.features());
    return normalizes ? own.normalized(least) : own;
  };
}

void Problem::drop_held_features() {
  if (!features_of(data).holders().are_several()) return;
  data.features = Features(Tensor::host(DType::float32, {0, features_of(data).columns()}));
  for (View& view : views) view.data.features = data.features;
}

SavedRun Problem::run_to_save(const TrainOptions& options, const TrainRequest& request,
                              RunSettings fingerprints) const {
  SavedRun run{.epochs = options.epochs,
               .patience = options.patience,
               .schema = is_format_1_ ? std::nullopt : preparation.schema};
  run.settings = settings_of(options, preparation, data);
  run.settings.merge(fingerprints);
  if (data.level == Level::graphs) {
    run.settings["--batch-size"] =
        std::to_string(request.batch_size.value_or(ViewOptions().batch_size));
  }
  return run;
}

std::function<void(OutputFile&)> Problem::split_writer() const {
  if (!is_split_drawn_) return nullptr;
  return [this](OutputFile& file) {
    std::vector<NodeId> items = all_up_to(count_items(data));
    if (data.level == Level::edges) items = places_in(listed_of(data).places, std::ssize(items));
    std::erase_if(items, [split = data.split.data<Part>()](NodeId item) {
      return split[item] == Part::none;
    });
    const RowToItem item_of = [&](Index row) { return items[row]; };
    std::vector<OutputColumn> columns = item_columns(data, data.level, item_of);
    columns.push_back(split_column(data.split, item_of));
    write_table(file, std::ssize(items), columns);
  };
}

}  // namespace vicinal::runs
