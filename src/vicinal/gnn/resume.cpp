#include "vicinal/gnn/resume.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/io/json.hpp"
#include "vicinal/io/safetensors.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

using nlohmann::json;

constexpr const char* run_version_key = "vicinal_run_format";

constexpr std::array<std::pair<std::string_view, Weights TrainState::*>, 5> groups{
    {{"weights/", &TrainState::weights},
     {"means/", &TrainState::means},
     {"variances/", &TrainState::variances},
     {"best/", &TrainState::best},
     {"waiting/", &TrainState::waiting}}};

/// The rows that this rank adds to a fingerprint: its shard's, or else all.
struct Rows {
  Index count;
  const GraphShard* shard = nullptr;
};

/// A sum over the rows, so that it is the same however they are shared out, and over what is not
/// zero, so that it is the same sparse or dense. Saved runs hold it: it must never change. Of data
/// in parts, each holder adds the rows that it has.
std::string fingerprint(Rows rows, const Holders& holders, const auto& add_row) {
  std::atomic<std::uint64_t> total = 0;
  const GraphShard* shard = holders.are_several() ? nullptr : rows.shard;
  parallel_blocks(shard != nullptr ? shard->nodes() : rows.count, 256, [&](Index begin, Index end) {
    std::uint64_t sum = 0;
    for (Index row = begin; row < end; ++row) {
      const Index node = shard != nullptr ? shard->id_of(row) : row;
      add_row(node, [&, key = RandomKey(node)](Index column, float value) {
        if (value == 0 || std::isnan(value)) return;
        sum += key[column << 32 | std::bit_cast<std::uint32_t>(value)].bits();
      });
    }
    total += sum;
  });
  Communicator& others = shard != nullptr ? shard->communicator() : *holders;
  return fmt::format("{:016x}", others.sum(total.load()));
}

/// Where each column counts as lying; empty if they count as they stand.
using ColumnPlaces = std::vector<NodeId>;

std::string fingerprint_of(Rows own, const Holders& holders, const Csr& matrix,
                           const ColumnPlaces& places = {}) {
  return fingerprint(own, holders, [&, rows = view_of(matrix)](Index node, const auto& add) {
    for (Index e = rows.offsets[node]; e < rows.offsets[node + 1]; ++e) {
      add(places.empty() ? rows.indices[e] : places[rows.indices[e]], rows.value(e));
    }
  });
}

template <class T>
std::string fingerprint_of(Rows own, const Tensor& tensor) {
  const Index width = tensor.rank() == 1 ? 1 : tensor.columns();
  return fingerprint(own, {}, [&, all = tensor.data<T>()](Index node, const auto& add) {
    for (Index c = 0; c < width; ++c) add(c, static_cast<float>(all[node * width + c]));
  });
}

std::string fingerprint_of(Rows own, const Features& features, const ColumnPlaces& places) {
  const Holders& holders = features.holders();
  if (features.is_sparse()) return fingerprint_of(own, holders, features.held_sparse(), places);
  const Tensor held = features.held();
  return fingerprint(own, holders, [&, rows = held.matrix()](Index node, const auto& add) {
    const NodeId row = features.place_of(node);
    for (Index c = 0; row >= 0 && c < rows.columns; ++c) {
      add(places.empty() ? c : places[c], rows.row(row)[c]);
    }
  });
}

std::string fingerprint_of_edges(Rows nodes, const Dataset& data) {
  if (!data.edge_features) return "none";
  if (data.listed) return fingerprint_of({data.listed->size()}, *data.edge_features, {});
  const Tensor held = data.edge_features->held();
  const ConstMatrix rows = held.matrix();
  return fingerprint(nodes, data.graph.holders(),
                     [&, in = view_of(data.graph.held_incoming())](Index node, const auto& add) {
                       for (Index e = in.offsets[node]; e < in.offsets[node + 1]; ++e) {
                         for (Index c = 0; c < rows.columns; ++c) {
                           add((in.indices[e] * rows.columns + c) & 0x7fffffff, rows.row(e)[c]);
                         }
                       }
                     });
}

json row_of(const Epoch& epoch) {
  // JSON has no NaN, which a metric may be.
  const auto cell = [](std::optional<double> value) {
    return !value ? json() : std::isfinite(*value) ? json(*value) : json(fmt::to_string(*value));
  };
  return {epoch.loss,
          cell(epoch.quality.train),
          cell(epoch.quality.valid),
          cell(epoch.quality.test),
          static_cast<float>(epoch.train_ms),
          static_cast<float>(epoch.evaluate_ms)};
}

Epoch epoch_of(Index number, const json& row) {
  const auto cell = [&](std::size_t i) -> std::optional<double> {
    if (row.at(i).is_null()) return std::nullopt;
    return row[i].is_string() ? parse_real(row[i].get<std::string>()) : row[i].get<double>();
  };
  return {number,
          row.at(0).get<float>(),
          {cell(1), cell(2), cell(3)},
          row.at(4).get<double>(),
          row.at(5).get<double>()};
}

SavedRun run_of(const NamedTensors& contents) {
  const json facts = json::parse(contents.metadata.at("run"));
  const auto count = [&](const char* key) {
    const Index number = count_in(facts.at(key));
    return number >= 0 ? number : throw std::out_of_range(key);
  };
  SavedRun run{facts.at("settings").get<RunSettings>(),
               count("epochs"),
               count("patience"),
               {},
               {.draws = count("draws"),
                .steps = count("steps"),
                .loss_scale = facts.at("loss_scale").get<LossScaleFloats>(),
                .best_epoch = count("best_epoch"),
                .waiting_epoch = count("waiting_epoch")}};
  if (contents.metadata.at(run_version_key) == "1") {
    run.settings.emplace("--class-weights", "none");
    run.settings.emplace("--scale-features", "no");
  } else {
    run.schema = parse_schema(contents.metadata.at("schema"));
  }
  for (const json& row : json::parse(contents.metadata.at("history"))) {
    run.state.history.push_back(epoch_of(std::ssize(run.state.history) + 1, row));
  }
  for (const auto& [name, tensor] : contents.tensors) {
    for (const auto& [prefix, group] : groups) {
      if (name.starts_with(prefix)) (run.state.*group)[name.substr(prefix.size())] = tensor;
    }
  }
  return run;
}

}  // namespace

RunSettings settings_of(const TrainOptions& options, const Preparation& preparation,
                        const Dataset& data) {
  const Architecture& model = options.model;
  RunSettings settings;
  const auto set = [&](const char* name, const auto& value) {
    settings[name] = fmt::to_string(value);
  };
  set("--model", model.type->name);
  set("--layers", options.layers);
  set("--hidden", options.hidden);
  set("--heads", model.heads);
  set("--hops", model.hops);
  set("--epsilon", model.epsilon);
  set("--alpha", model.alpha);
  set("--theta", model.theta);
  set("--aggregator", name_of(model.aggregator));
  set("--residual", model.residual);
  set("--norm", name_of(model.norm));
  set("--blocks", model.blocks);
  set("--activation", name_of(model.activation));
  set("--input-map", model.input_map);
  set("--output-map", model.output_map);
  set("--feed-forward", model.feed_forward);
  set("--jump", model.jump);
  set("--pooling", name_of(model.pooling));
  set("--decoder", name_of(model.decoder));
  set("--link-loss", name_of(options.link_loss));
  set("--negatives", options.negatives);
  set("--directed", !preparation.adds_reverses);
  set("--optimizer", options.adam.is_decoupled ? "adamw" : "adam");
  set("--warmup", options.warmup);
  set("--schedule",
      options.adam.schedule == LrSchedule::constant
          ? "constant"
          : fmt::format("{} over {} epochs", name_of(options.adam.schedule), options.epochs));
  set("--fanout",
      options.fanouts.empty() ? "none" : fmt::format("{}", fmt::join(options.fanouts, ",")));
  if (!options.fanouts.empty()) set("--batch-size", options.batch_size);
  set("--dropout", options.dropout);
  set("--attention-dropout", options.attention_dropout);
  set("--rate", options.adam.lr);
  if (options.embedding_lr) set("--embedding-lr", *options.embedding_lr);
  set("--weight-decay", options.adam.weight_decay);
  set("--seed", options.seed);
  set("--precision", name_of(options.precision));
  set("--task", name_of(data.task));
  set("--metric", name_of(options.metric.value_or(usual_metric(data.task))));
  set("--positive-class", !options.positive_class ? "none"
                          : data.class_names.empty()
                              ? std::to_string(*options.positive_class)
                              : data.class_names.at(*options.positive_class));
  set("--class-weights", options.class_weights.empty()
                             ? "none"
                             : fmt::format("{}", fmt::join(options.class_weights, ",")));
  set("--scale-features", preparation.scale.scales.empty()
                              ? "no"
                              : fmt::format("of {} columns", preparation.scale.scaled_columns()));
  set("--normalize-features", preparation.normalize_features);
  set("--undirected", preparation.direction == Direction::undirected);
  return settings;
}

RunSettings fingerprints_of(const Dataset& data, const GraphShard& own, const ColumnOrder& order) {
  // A view's shard is not one of the data set.
  const bool is_plain = data.level == Level::nodes && !data.listed;
  const Rows nodes{data.graph.nodes(), is_plain ? &own : nullptr};
  const Rows items{count_items(data), nodes.shard};
  RunSettings settings;
  const auto set = [&](const char* name, std::string value) { settings[name] = std::move(value); };
  set("edges", fingerprint_of(nodes, data.graph.holders(), data.graph.held_incoming()));
  set("edge features", fingerprint_of_edges(nodes, data));
  if (data.listed && !data.listed->relations.empty()) {
    set("relations",
        fingerprint_of<NodeId>({data.listed->size()}, Tensor::of(data.listed->relations)));
  }
  if (!data.graph_of.empty()) {
    set("graphs", fingerprint_of<NodeId>(nodes, Tensor::of(data.graph_of)));
  }
  if (data.labels) {
    set("labels", data.task == Task::classes ? fingerprint_of<std::int32_t>(items, data.labels)
                                             : fingerprint_of<float>(items, data.labels));
  }
  set("parts of the split", fingerprint_of<Part>(items, data.split));
  if (const Features& features = features_of(data);
      features.is_sparse() || !features.held().device().is_gpu()) {
    set("features", fingerprint_of(nodes, features, order.feature_places()));
  }
  return settings;
}

void write_run(OutputFile& file, const SavedRun& run) {
  const TrainState& state = run.state;
  json history = json::array();
  for (const Epoch& epoch : state.history) history.push_back(row_of(epoch));
  const json facts{{"settings", run.settings},       {"epochs", run.epochs},
                   {"patience", run.patience},       {"draws", state.draws},
                   {"steps", state.steps},           {"loss_scale", state.loss_scale},
                   {"best_epoch", state.best_epoch}, {"waiting_epoch", state.waiting_epoch}};
  NamedTensors contents{.metadata = {{run_version_key, run.schema ? "2" : "1"},
                                     {"run", facts.dump()},
                                     {"history", history.dump()}}};
  if (run.schema) contents.metadata["schema"] = to_json(*run.schema);
  for (const auto& [prefix, group] : groups) {
    for (const auto& [name, tensor] : state.*group) {
      contents.tensors[std::string(prefix) + name] = tensor;
    }
  }
  write_safetensors(file, contents);
}

SavedRun read_run(const Path& path) {
  const NamedTensors contents = read_safetensors(path);
  const auto version = contents.metadata.find(run_version_key);
  if (version != contents.metadata.end() && version->second != "1" && version->second != "2") {
    fail_in(path, fmt::format("its format is {}, which this release does not know; upgrade Vicinal",
                              quote(version->second)));
  }
  try {
    return run_of(contents);
  } catch (const std::out_of_range&) {  // NOLINT(bugprone-empty-catch): fails below
  } catch (const InputError&) {         // NOLINT(bugprone-empty-catch)
  } catch (const json::exception&) {    // NOLINT(bugprone-empty-catch)
  }
  fail_in(path, "it is damaged, or is no saved run; start again with --overwrite");
}

void require_same_run(const Path& path, const RunSettings& saved, const RunSettings& asked) {
  const auto check = [&](const std::string& name, const std::string& value) {
    const auto now = asked.find(name);
    if (now == asked.end() || now->second == value) return;
    std::string how = fmt::format("on other {}", name);
    if (name.starts_with("--")) {
      how = fmt::format("with {} {}, not {}", name, quote(value), quote(now->second));
    }
    if (value == "true" || value == "false") how = (value == "true" ? "with " : "without ") + name;
    fail_in(path, fmt::format("this run was started {}; resume it as it was, or start again with "
                              "--overwrite",
                              how));
  };
  // The model comes first, since the others follow from its defaults.
  if (saved.contains("--model")) check("--model", saved.at("--model"));
  if (!saved.contains("--fanout")) check("--fanout", "none");
  for (const auto& [name, value] : saved) check(name, value);
}

}  // namespace vicinal
