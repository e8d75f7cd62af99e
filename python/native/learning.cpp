// Training, predicting and checkpoints, with the commands' own options and reports.
#include "cli/learning.hpp"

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
#include "vicinal/graph/formats/ids.hpp"

namespace vicinal::python {
namespace {

/// Offsets, indices, values and the number of columns.
using SparseRows = std::tuple<Tensor, Tensor, Tensor, Index>;
/// For nodes without features: their names, or none if they are numbered from 0.
using Names = std::vector<std::string>;
/// A graph, its features, and perhaps labels and a split.
using Arrays = std::tuple<Graph, std::variant<SparseRows, Tensor, Names>, Tensor, Tensor>;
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

cli::SharedOptions shared_options(const Options& given, const Data& data) {
  cli::SharedOptions options{
      .on_warning = warn, .owns_process = false, .trace = shared_trace(), .transport = "threads"};
  if (const auto* files = std::get_if<Files>(&data)) options.files = files->options;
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
  return options;
}

cli::TrainCommand train_command(const Options& given) {
  cli::TrainCommand command;
  ModelRequest& model = command.model;
  given.set(model.kind, "model", parse_model_kind);
  given.set(model.layers, "layers");
  given.set(model.hidden, "hidden");
  given.set(model.heads, "heads");
  given.set(model.hops, "hops");
  given.set(model.epsilon, "epsilon");
  given.set(model.alpha, "alpha");
  given.set(model.aggregator, "aggregator", parse_aggregator);
  given.set(model.residual, "residual");
  given.set(model.norm, "norm", parse_norm);
  given.set(model.dropout, "dropout");
  given.set(model.attention_dropout, "attention_dropout");
  given.set(model.rate, "rate");
  given.set(model.weight_decay, "weight_decay");
  given.set(command.epochs, "epochs");
  given.set(command.patience, "patience");
  given.set(command.metric, "metric", parse_metric);
  given.set(command.positive_class, "positive_class");
  given.set(command.class_weights, "class_weights");
  given.set(command.scale_features, "scale_features", parse_scaling);
  given.set(command.seed, "seed");
  given.set(command.normalize_features, "normalize_features");
  command.out = given.get<Path>("out").value_or("");
  given.set(command.overwrite, "overwrite");
  given.set(command.resume, "resume");
  given.set(command.checkpoint_every, "checkpoint_every");
  return command;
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
  const auto& [graph, features, values, split] = std::get<Arrays>(data);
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
                                          const OnEpoch& on_epoch) {
  const Options options(given);
  cli::TrainCommand command = train_command(options);
  command.dataset =
      std::holds_alternative<Files>(data) ? std::get<Files>(data).path : "The data set";
  const cli::SharedOptions shared = shared_options(options, data);

  const nb::gil_scoped_release released;
  cli::Session session(shared);
  const cli::Trained trained = cli::train(
      command, session, [&](const DatasetOptions& asked) { return dataset_from(data, asked); },
      [&](const Epoch& epoch) {
        const Quality& quality = epoch.quality;
        on_epoch(epoch.number, epoch.loss, quality.train, quality.valid, quality.test);
      });
  return {trained.report.json.dump(-1, ' ', false, cli::Json::error_handler_t::replace),
          trained.checkpoint};
}

Tensor predict(const Data& data, const Checkpoint& checkpoint, const nb::dict& given) {
  const Options options(given);
  cli::PredictCommand command;
  options.set(command.embeddings, "embeddings");
  options.set(command.normalize_features, "normalize_features");
  const cli::SharedOptions shared = shared_options(options, data);

  const nb::gil_scoped_release released;
  cli::Session session(shared);
  session.start_job();
  const auto source = [&](const DatasetOptions& asked) { return dataset_from(data, asked); };
  Tensor outputs = cli::predict(command, session, checkpoint, source).prediction.outputs;
  if (!command.embeddings) checkpoint.readout.apply(outputs);
  return outputs;
}

void save(const Checkpoint& checkpoint, const Path& path) {
  OutputFile file(path);
  write_checkpoint(file, checkpoint);
}

}  // namespace

void bind_learning(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def_static("read", cli::read_model, released)
      .def("save", save, released)
      .def_prop_ro("weights", state_dict)
      .def_ro("class_names", &Checkpoint::class_names)
      .def_prop_ro(
          "normalizes_features",
          [](const Checkpoint& checkpoint) { return checkpoint.preparation.normalize_features; })
      .def_prop_ro("embeds_nodes", [](const Checkpoint& checkpoint) {
        return checkpoint.preparation.embedded.has_value();
      });
  module.def("train", train);
  module.def("predict", predict);
}

}  // namespace vicinal::python
