// Training, predicting and checkpoints, with the commands' own options and reports.
#include <variant>

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "python/native/files.hpp"
#include "python/native/runtime.hpp"
#include "vicinal/graph/edge_features.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/runs/predict.hpp"
#include "vicinal/runs/problem.hpp"

namespace vicinal::python {
namespace {

/// Offsets, indices, values and the number of columns.
using SparseRows = std::tuple<Tensor, Tensor, Tensor, Index>;
/// For nodes without features: their names, or none if they are numbered from 0.
using Names = std::vector<std::string>;
/// Sources, targets, and a row of features for each of those edges.
using EdgeRows = std::tuple<Tensor, Tensor, Tensor>;
/// A graph, its features, and perhaps labels, a split and edge features.
using Arrays = std::tuple<Graph, std::variant<SparseRows, Tensor, Names>, Tensor, Tensor,
                          std::optional<EdgeRows>>;
using Data = std::variant<Arrays, Files>;

/// Python's keyword arguments, of which None leaves a setting as it is.
class Options {
 public:
  explicit Options(nb::dict given) : given_(std::move(given)) {}

  template <class T>
  std::optional<T> get(const char* name) const {
    std::optional<T> value;
    if (!given_.contains(name) || nb::try_cast(given_[name], value)) return value;
    const std::string message = fmt::format("{} cannot be {}; see the help of this function", name,
                                            nb::repr(given_[name]).c_str());
    throw nb::type_error(message.c_str());
  }

  template <class T>
  void set(T& setting, const char* name) const {
    setting = get<T>(name).value_or(setting);
  }

  template <class T>
  void set(std::optional<T>& setting, const char* name) const {
    setting = get<T>(name);
  }

  template <class T, class Parse>
  void set(T& setting, const char* name, Parse parse) const {
    if (const auto text = get<std::string>(name)) setting = parse(*text);
  }

 private:
  nb::dict given_;
};

runs::Console standard_error() {
  const auto write = [](std::string_view text) {
    const nb::gil_scoped_acquire held;
    const nb::object file = nb::module_::import_("sys").attr("stderr");
    file.attr("write")(nb::steal(PyUnicode_DecodeFSDefault(std::string(text).c_str())));
    file.attr("flush")();
  };
  const bool is_terminal =
      nb::cast<bool>(nb::module_::import_("sys").attr("stderr").attr("isatty")());
  const Index columns =
      is_terminal ? nb::cast<Index>(
                        nb::module_::import_("shutil").attr("get_terminal_size")().attr("columns"))
                  : 0;
  return {write, [columns] { return columns; }};
}

runs::SharedOptions shared_options(const Options& given, const Data& data) {
  runs::SharedOptions options{.on_warning = warn, .trace = shared_trace(), .transport = "threads"};
  if (const auto* files = std::get_if<Files>(&data)) {
    options.files = files->options;
    options.on_warning = [files](const std::string& message) { files->warn(message); };
  }
  given.set(options.device, "device");
  given.set(options.gpu, "gpu");
  given.set(options.threads, "threads");
  given.set(options.undirected, "undirected");
  options.files.directed = options.files.directed || given.get<bool>("directed").value_or(false);
  given.set(options.precision, "precision", parse_precision);
  given.set(options.task, "task", parse_task);
  given.set(options.ranks, "ranks");
  given.set(options.partition, "partition");
  given.set(options.exchange, "exchange");
  given.set(options.gpu_memory, "gpu_memory");
  options.quiet = !given.get<bool>("progress").value_or(false);
  if (!options.quiet) options.console = standard_error();
  return options;
}

runs::TrainRequest train_request(const Options& given) {
  runs::TrainRequest request;
  ModelRequest& model = request.model;
  given.set(model.type, "model", parse_model_type);
  given.set(model.settings.layers, "layers");
  given.set(model.settings.hidden, "hidden");
  given.set(model.settings.heads, "heads");
  given.set(model.settings.hops, "hops");
  given.set(model.settings.blocks, "blocks");
  given.set(model.activation, "activation", parse_activation);
  given.set(model.input_map, "input_map");
  given.set(model.output_map, "output_map");
  given.set(model.feed_forward, "feed_forward");
  given.set(model.jump, "jump");
  given.set(model.pooling, "pooling", parse_pooling);
  given.set(request.decoder, "decoder", parse_decoder);
  given.set(request.link_loss, "link_loss", parse_link_loss);
  given.set(request.negatives, "negatives");
  given.set(request.batch_size, "batch_size");
  given.set(request.fanouts, "fanout", runs::parse_fanouts);
  given.set(request.is_adamw, "optimizer", names_adamw);
  given.set(request.schedule, "schedule", parse_schedule);
  given.set(request.warmup, "warmup");
  given.set(request.runs, "runs");
  given.set(request.search, "search");
  given.set(model.settings.epsilon, "epsilon");
  given.set(model.settings.alpha, "alpha");
  given.set(model.settings.aggregator, "aggregator", parse_aggregator);
  given.set(model.residual, "residual");
  given.set(model.norm, "norm", parse_norm);
  given.set(model.settings.dropout, "dropout");
  given.set(model.settings.attention_dropout, "attention_dropout");
  given.set(model.settings.lr, "lr");
  given.set(model.settings.embedding_lr, "embedding_lr");
  given.set(model.settings.theta, "theta");
  given.set(model.settings.weight_decay, "weight_decay");
  given.set(request.epochs, "epochs");
  given.set(request.patience, "patience");
  given.set(request.metric, "metric", parse_metric);
  given.set(request.positive_class, "positive_class");
  given.set(request.class_weights, "class_weights");
  given.set(request.scale_features, "scale_features", parse_scaling);
  given.set(request.seed, "seed");
  given.set(request.normalize_features, "normalize_features");
  request.out = given.get<Path>("out").value_or("");
  given.set(request.overwrite, "overwrite");
  given.set(request.resume, "resume");
  given.set(request.checkpoint_every, "checkpoint_every");
  return request;
}

std::optional<Features> features_from(const std::variant<SparseRows, Tensor, Names>& given) {
  if (std::holds_alternative<Names>(given)) return std::nullopt;
  if (const auto* sparse = std::get_if<SparseRows>(&given)) {
    const auto& [offsets, indices, values, columns] = *sparse;
    return Features(Csr{offsets.size() - 1, columns, offsets, indices, values});
  }
  const auto& dense = std::get<Tensor>(given);
  Features features(dense);
  if (dense.device().is_gpu()) return features;  // whose own framework has checked them
  if (const auto flaw = find_not_finite(dense)) throw InputError(flaw->complaint(flaw->row));
  return features;
}

Dataset dataset_from(const Data& data, const DatasetOptions& options) {
  if (const auto* files = std::get_if<Files>(&data)) return read_dataset(files->path, options);
  const auto& [graph, features, values, split, edge_rows] = std::get<Arrays>(data);
  Dataset dataset{.graph = graph.in_direction(options.files.direction),
                  .features = features_from(features),
                  .nodes = {graph.nodes()},
                  .direction = options.files.direction};
  if (const auto* listed = std::get_if<Names>(&features); listed != nullptr && !listed->empty()) {
    NameIndex names;
    for (const std::string& name : *listed) names.add(name);
    if (names.size() != graph.nodes()) throw InputError("two nodes have the same name; rename one");
    dataset.nodes = nodes_called(std::move(names), Nodes::Order::listed);
  }
  if (edge_rows) {
    const auto& [sources, targets, rows] = *edge_rows;
    dataset.edge_features = place_edge_features(
        dataset.graph, {sources.span<const NodeId>(), targets.span<const NodeId>()},
        Features(rows));
  }
  if (options.task == Task::link) {
    dataset.level = Level::edges;
    dataset.task = Task::link;
    dataset.listed = list_edges(dataset.graph);
    return dataset;
  }
  if (options.level.value_or(Level::nodes) != Level::nodes) {
    throw InputError("this model labels edges or graphs; give their tables, as files or as frames");
  }
  if (!values) return dataset;
  const Labels labels = labels_of(values, options.task);
  dataset.labels = labels.values;
  dataset.task = labels.task;
  dataset.classes = output_width(labels);
  if (split) dataset.split = checked_split(split, labels.values);
  return dataset;
}

/// Is told an epoch's number and loss, and its metric on the three parts of the split.
using OnEpoch = std::function<void(Index, float, std::optional<double>, std::optional<double>,
                                   std::optional<double>)>;

/// The report as JSON, and the model.
std::tuple<std::string, Checkpoint> train(const Data& data, const nb::dict& given,
                                          const OnEpoch& on_epoch,
                                          const std::function<void()>& poll) {
  const Options options(given);
  runs::TrainRequest request = train_request(options);
  request.dataset =
      std::holds_alternative<Files>(data) ? std::get<Files>(data).path : "The data set";
  runs::SharedOptions shared = shared_options(options, data);
  shared.process.poll = poll;

  const nb::gil_scoped_release released;
  runs::Session session(shared);
  const runs::Trained trained = runs::train(
      request, session, [&](const DatasetOptions& asked) { return dataset_from(data, asked); },
      [&](const Epoch& epoch) {
        const Quality& quality = epoch.quality;
        on_epoch(epoch.number, epoch.loss, quality.train, quality.valid, quality.test);
      });
  return {trained.report.json.dump(-1, ' ', false, runs::Json::error_handler_t::replace),
          trained.checkpoint};
}

Tensor predict(const Data& data, const Checkpoint& checkpoint, const nb::dict& given) {
  const Options options(given);
  runs::PredictRequest request;
  options.set(request.embeddings, "embeddings");
  options.set(request.top, "top");
  request.nodes = options.get<Path>("nodes").value_or("");
  request.pairs = options.get<Path>("pairs").value_or("");
  const std::optional<Path> table = options.get<Path>("table");
  options.set(request.normalize_features, "normalize_features");
  const runs::SharedOptions shared = shared_options(options, data);

  const nb::gil_scoped_release released;
  runs::Session session(shared);
  session.start_job();
  const auto source = [&](const DatasetOptions& asked) { return dataset_from(data, asked); };
  const runs::Predicted predicted = runs::predict(request, session, checkpoint, source);
  if (table) {
    OutputFile file(*table);
    write_table(file, predicted.rows, predicted.columns);
  }
  return predicted.array;
}

void save(const Checkpoint& checkpoint, const Path& path) {
  OutputFile file(path);
  write_checkpoint(file, checkpoint);
}

}  // namespace

void bind_learning(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def_static("read", runs::read_model, released)
      .def("save", save, released)
      .def_prop_ro("weights", state_dict)
      .def_ro("class_names", &Checkpoint::class_names)
      .def_prop_ro(
          "normalizes_features",
          [](const Checkpoint& checkpoint) { return checkpoint.preparation.normalize_features; })
      .def_prop_ro(
          "reads_edge_features",
          [](const Checkpoint& checkpoint) { return checkpoint.architecture.edge_features > 0; })
      .def_prop_ro("embeds_nodes", [](const Checkpoint& checkpoint) {
        return checkpoint.preparation.embedded.has_value();
      });
  module.def("reads_edge_features", [](const nb::dict& given) {
    return runs::check_request(train_request(Options(given)));
  });
  module.def("train", train);
  module.def("predict", predict);
}

}  // namespace vicinal::python
