#include "vicinal/gnn/checkpoint.hpp"

#include <cmath>
#include <limits>
#include <sstream>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "vicinal/core/error.hpp"
#include "vicinal/graph/feature_columns.hpp"
#include "vicinal/io/choices.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/safetensors.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr const char* version_key = "vicinal_format";

using Metadata = std::map<std::string, std::string>;

template <class T>
std::string listed(const std::vector<T>& numbers) {
  return fmt::format("{}", fmt::join(numbers, ","));
}

class MetadataReader {
 public:
  explicit MetadataReader(const Metadata& metadata) : metadata_(metadata) {}

  const std::string& text(const std::string& key) const {
    const auto found = metadata_.find(key);
    if (found == metadata_.end()) {
      throw InputError(fmt::format("its metadata lacks '{}'; train again", key));
    }
    return found->second;
  }

  bool flag(const std::string& key) const {
    if (text(key) != "true" && text(key) != "false") reject(key);
    return text(key) == "true";
  }

  /// `count` of them, if that is not negative.
  template <class T>
  std::vector<T> numbers(const std::string& key, Index count = -1) const {
    std::vector<T> all;
    std::istringstream items(text(key));
    for (std::string item; std::getline(items, item, ',');) {
      const double number = parse_real(item).value_or(NAN);
      const bool fits = std::is_integral_v<T>
                            ? exact_integer(number).has_value()
                            : std::abs(number) <= std::numeric_limits<float>::max();
      if (!fits) reject(key);
      all.push_back(static_cast<T>(number));
    }
    if (count >= 0 && std::ssize(all) != count) reject(key);
    return all;
  }

  /// None, or `count` of them as a list in JSON.
  std::vector<std::string> names(const std::string& key, Index count) const {
    if (!metadata_.contains(key)) return {};
    const auto list = nlohmann::json::parse(text(key), nullptr, false);
    const auto is_name = [](const nlohmann::json& item) { return item.is_string(); };
    if (!list.is_array() || std::ssize(list) != count || !std::ranges::all_of(list, is_name)) {
      reject(key);
    }
    return list;
  }

  bool has(const std::string& key) const { return metadata_.contains(key); }

  Index number_below(const std::string& key, Index limit) const {
    const Index number = numbers<Index>(key, 1).front();
    if (number < 0 || number >= limit) reject(key);
    return number;
  }

  /// Their names as a list, or the first of their numbers.
  Nodes nodes(const std::string& key, Index count) const {
    if (!text(key).starts_with('[')) return {count, number_below(key, 2)};
    NameIndex index;
    for (const std::string& name : names(key, count)) index.add(name);
    if (index.size() != count) reject(key);
    return {count, 0, std::make_shared<const NameIndex>(std::move(index))};
  }

 private:
  [[noreturn]] void reject(const std::string& key) const {
    throw InputError(
        fmt::format("its metadata '{}' is {}, which does not fit the model; train again", key,
                    quote(text(key))));
  }

  const Metadata& metadata_;
};

/// A bare state_dict does not say what it is. Only a GCN's shapes tell all there is to know.
Architecture gcn_of(const Weights& weights) {
  Architecture model;
  for (Index layer = 0;; ++layer) {
    const auto weight = weights.find(fmt::format("convs.{}.lin.weight", layer));
    if (weight == weights.end() || weight->second.rank() != 2) break;
    if (layer == 0) model.widths.push_back(weight->second.columns());
    model.widths.push_back(weight->second.rows());
  }
  if (!model.widths.empty()) return model;
  throw InputError(
      "it has no metadata of Vicinal's and no matrix 'convs.0.lin.weight', so it is not a GCN as "
      "PyG names one");
}

std::string json_of_nodes(const Nodes& nodes) {
  if (!nodes.names) return std::to_string(nodes.first);
  nlohmann::json names = nlohmann::json::array();
  for (Index node = 0; node < nodes.count; ++node) names.push_back(nodes.id_of(node));
  return names.dump();
}

/// Takes its two tensors out of the weights.
FeatureScale take_scale(Weights& weights, const std::string& prefix, Index features) {
  const std::string means_key = prefix + ".mean";
  const std::string scales_key = prefix + ".scale";
  if (!weights.contains(means_key) && !weights.contains(scales_key)) return {};
  const auto take = [&](const std::string& name) {
    const Tensor tensor = weights.contains(name) ? weights.extract(name).mapped() : Tensor();
    if (!tensor || tensor.shape() != Shape{features} || find_not_finite(tensor)) {
      throw InputError(
          fmt::format("'{}' must hold a finite number for each of {} features; train "
                      "again",
                      name, features));
    }
    return std::vector(tensor.data<float>(), tensor.data<float>() + features);
  };
  return {take(means_key), take(scales_key)};
}

/// What most models lack is left out.
constexpr std::array<std::pair<const char*, bool Architecture::*>, 4> optional_flags{
    {{"input_map", &Architecture::input_map},
     {"output_map", &Architecture::output_map},
     {"feed_forward", &Architecture::feed_forward},
     {"jump", &Architecture::jump}}};
constexpr std::array<std::pair<const char*, Index Architecture::*>, 5> optional_counts{
    {{"edge_features", &Architecture::edge_features},
     {"head_features", &Architecture::head_features},
     {"blocks", &Architecture::blocks},
     {"link_relations", &Architecture::link_relations},
     {"node_types", &Architecture::node_types}}};
constexpr std::array<std::string_view, 3> level_names{"nodes", "edges", "graphs"};

void read_optional(const MetadataReader& metadata, Architecture& model) {
  for (const auto& [key, flag] : optional_flags) {
    model.*flag = metadata.has(key) && metadata.flag(key);
  }
  for (const auto& [key, count] : optional_counts) {
    if (metadata.has(key)) model.*count = metadata.number_below(key, most_nodes);
  }
  if (metadata.has("theta")) model.theta = metadata.numbers<float>("theta", 1).front();
  if (metadata.has("activation")) model.activation = parse_activation(metadata.text("activation"));
  if (metadata.has("level")) {
    model.level = parse_choice<Level>("level", metadata.text("level"), level_names);
  }
  if (metadata.has("pooling")) model.pooling = parse_pooling(metadata.text("pooling"));
  if (metadata.has("decoder")) model.decoder = parse_decoder(metadata.text("decoder"));
  if (metadata.has("relation_targets")) {
    model.relation_targets = metadata.numbers<Index>("relation_targets");
  }
}

void write_optional(const Architecture& model, Metadata& metadata) {
  const Architecture plain;
  for (const auto& [key, flag] : optional_flags) {
    if (model.*flag) metadata[key] = "true";
  }
  for (const auto& [key, count] : optional_counts) {
    if (model.*count != plain.*count) metadata[key] = fmt::to_string(model.*count);
  }
  if (model.type->defaults.theta) metadata["theta"] = fmt::to_string(model.theta);
  if (model.activation != plain.activation) metadata["activation"] = name_of(model.activation);
  if (model.level != plain.level) metadata["level"] = name_of_choice(model.level, level_names);
  if (model.level == Level::graphs) metadata["pooling"] = name_of(model.pooling);
  if (model.decoder != plain.decoder) metadata["decoder"] = name_of(model.decoder);
  if (!model.relation_targets.empty()) {
    metadata["relation_targets"] = listed(model.relation_targets);
  }
}

Holdout read_holdout(const MetadataReader& metadata) {
  Holdout holdout;
  if (metadata.has("held_out")) holdout.fraction = metadata.numbers<double>("held_out", 1).front();
  if (metadata.has("split_seed")) {
    const auto halves = metadata.numbers<std::uint32_t>("split_seed", 2);
    holdout.seed = std::uint64_t{halves[0]} << 32 | halves[1];
  }
  return holdout;
}

Index width_of(const Schema& type) {
  return starts_of(type.features).back();
}

void read_types(const MetadataReader& metadata, const Architecture& model,
                Preparation& preparation) {
  const Schema& schema = preparation.schema.value_or(Schema());
  if (std::max<Index>(std::ssize(schema.types), 1) != model.node_types ||
      (model.decoder != Decoder::none &&
       std::max<Index>(std::ssize(schema.relations), 1) != model.link_relations)) {
    throw InputError("its types are not those of its schema; train again");
  }
  for (const Schema& type : schema.types) {
    const std::string key = fmt::format("embedded_nodes.{}", preparation.types.size());
    Preparation& own = preparation.types.emplace_back();
    if (type.features.empty()) {
      own.embedded = metadata.nodes(key, metadata.number_below(key + ".count", most_nodes));
    }
  }
}

Checkpoint described_by(const MetadataReader& metadata) {
  if (metadata.text(version_key) != "1" && metadata.text(version_key) != "2") {
    throw InputError(
        fmt::format("its format is {}, which this release does not know; upgrade Vicinal",
                    quote(metadata.text(version_key))));
  }
  Checkpoint checkpoint{
      .architecture = {.type = parse_model_type(metadata.text("model")),
                       .widths = metadata.numbers<Index>("widths"),
                       .heads = metadata.numbers<Index>("heads", 1).front(),
                       .hops = metadata.numbers<Index>("hops", 1).front(),
                       .epsilon = metadata.numbers<float>("epsilon", 1).front(),
                       .alpha = metadata.numbers<float>("alpha", 1).front(),
                       .aggregator = parse_aggregator(metadata.text("aggregator")),
                       .residual = metadata.flag("residual"),
                       .norm = parse_norm(metadata.text("norm"))},
      .readout = {parse_task(metadata.text("task"))},
      .preparation = {metadata.flag("normalize_features"),
                      metadata.flag("undirected") ? Direction::undirected : Direction::as_given}};
  read_optional(metadata, checkpoint.architecture);
  try {
    validate(checkpoint.architecture);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("its metadata describes no model that can be trained ({})", error.what()));
  }
  if (checkpoint.readout.task == Task::regression) {
    const Index targets = checkpoint.architecture.widths.back();
    checkpoint.readout.means = metadata.numbers<float>("target_means", targets);
    checkpoint.readout.scales = metadata.numbers<float>("target_scales", targets);
  }
  const std::vector<Index>& widths = checkpoint.architecture.widths;
  checkpoint.class_names = metadata.names("class_names", widths.back());
  if (metadata.has("positive_class")) {
    checkpoint.readout.positive_class = metadata.number_below("positive_class", widths.back());
  }
  Preparation& preparation = checkpoint.preparation;
  preparation.is_format_1 = metadata.text(version_key) == "1";
  if (metadata.has("schema")) preparation.schema = parse_schema(metadata.text("schema"));
  if (metadata.has("embedded_nodes")) {
    preparation.embedded = metadata.nodes("embedded_nodes", widths.front());
  }
  preparation.reads_degrees = metadata.has("reads_degrees");
  preparation.adds_reverses = !metadata.has("directed");
  preparation.holdout = read_holdout(metadata);
  read_types(metadata, checkpoint.architecture, preparation);
  if (metadata.has("threshold")) {
    checkpoint.readout.threshold = metadata.numbers<float>("threshold", 1).front();
  }
  checkpoint.readout.is_calibrated = metadata.has("calibrated");
  if ((checkpoint.readout.task == Task::link) !=
      (checkpoint.architecture.decoder != Decoder::none)) {
    throw InputError("its task is not its model's; train again");
  }
  return checkpoint;
}

}  // namespace

Weights state_dict(const Checkpoint& checkpoint) {
  Weights weights = checkpoint.weights;
  const auto add = [&](const std::string& prefix, const FeatureScale& scale) {
    if (scale.scales.empty()) return;
    weights[prefix + ".mean"] = Tensor::of(scale.means);
    weights[prefix + ".scale"] = Tensor::of(scale.scales);
  };
  add("features", checkpoint.preparation.scale);
  add("edge_features", checkpoint.preparation.edge_scale);
  for (Index type = 0; const Preparation& own : checkpoint.preparation.types) {
    add(fmt::format("features.{}", type++), own.scale);
  }
  return weights;
}

void write_checkpoint(OutputFile& file, const Checkpoint& checkpoint) {
  const Architecture& model = checkpoint.architecture;
  const Preparation& preparation = checkpoint.preparation;
  Metadata metadata{
      {version_key, preparation.is_format_1 ? "1" : "2"},
      {"model", model.type->name},
      {"widths", listed(model.widths)},
      {"heads", fmt::to_string(model.heads)},
      {"hops", fmt::to_string(model.hops)},
      {"epsilon", fmt::to_string(model.epsilon)},
      {"alpha", fmt::to_string(model.alpha)},
      {"aggregator", std::string(name_of(model.aggregator))},
      {"residual", fmt::format("{}", model.residual)},
      {"norm", std::string(name_of(model.norm))},
      {"task", std::string(name_of(checkpoint.readout.task))},
      {"normalize_features", fmt::format("{}", preparation.normalize_features)},
      {"undirected", fmt::format("{}", preparation.direction == Direction::undirected)}};
  write_optional(model, metadata);
  if (checkpoint.readout.task == Task::regression) {
    metadata["target_means"] = listed(checkpoint.readout.means);
    metadata["target_scales"] = listed(checkpoint.readout.scales);
  }
  if (!checkpoint.class_names.empty()) {
    metadata["class_names"] = nlohmann::json(checkpoint.class_names).dump();
  }
  if (const auto positive = checkpoint.readout.positive_class) {
    metadata["positive_class"] = std::to_string(*positive);
  }
  if (preparation.schema) metadata["schema"] = to_json(*preparation.schema);
  if (preparation.embedded) metadata["embedded_nodes"] = json_of_nodes(*preparation.embedded);
  for (Index type = 0; const Preparation& own : preparation.types) {
    const std::string key = fmt::format("embedded_nodes.{}", type++);
    if (!own.embedded) continue;
    metadata[key] = json_of_nodes(*own.embedded);
    metadata[key + ".count"] = std::to_string(own.embedded->count.value_or(0));
  }
  if (preparation.reads_degrees) metadata["reads_degrees"] = "true";
  if (!preparation.adds_reverses) metadata["directed"] = "true";
  if (const Holdout& holdout = preparation.holdout; holdout.fraction > 0) {
    metadata["held_out"] = fmt::to_string(holdout.fraction);
    if (holdout.seed) {
      metadata["split_seed"] =
          fmt::format("{},{}", *holdout.seed >> 32, *holdout.seed & UINT32_MAX);
    }
  }
  if (const auto threshold = checkpoint.readout.threshold) {
    metadata["threshold"] = fmt::to_string(*threshold);
  }
  if (checkpoint.readout.is_calibrated) metadata["calibrated"] = "true";
  write_safetensors(file, {state_dict(checkpoint), metadata});
}

Checkpoint read_checkpoint(const Path& path) {
  // torch's batch norm counts its batches, to no effect.
  NamedTensors contents = read_safetensors(path, ".num_batches_tracked");
  try {
    Checkpoint checkpoint = contents.metadata.contains(version_key)
                                ? described_by(MetadataReader(contents.metadata))
                                : Checkpoint{gcn_of(contents.tensors)};
    checkpoint.weights = std::move(contents.tensors);
    checkpoint.preparation.scale =
        take_scale(checkpoint.weights, "features", checkpoint.architecture.widths.front());
    checkpoint.preparation.edge_scale = take_scale(
        checkpoint.weights, "edge_features",
        std::max(checkpoint.architecture.edge_features, checkpoint.architecture.head_features));
    const std::vector<Schema> types = checkpoint.preparation.schema.value_or(Schema()).types;
    for (std::size_t type = 0; type < types.size(); ++type) {
      checkpoint.preparation.types[type].scale =
          take_scale(checkpoint.weights, fmt::format("features.{}", type), width_of(types[type]));
    }
    Context host(Device::cpu());
    const Model trial(host, checkpoint.architecture, checkpoint.weights);
    return checkpoint;
  } catch (const InputError& error) {
    fail_in(path, error.what());
  }
}

}  // namespace vicinal
