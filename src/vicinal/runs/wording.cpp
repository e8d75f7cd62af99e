#include "vicinal/runs/wording.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/gnn/history.hpp"

namespace vicinal::runs {

std::string grouped(Index count) {
  return fmt::format("{}", fmt::group_digits(count));
}

std::string counted(Index count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", grouped(count), noun)
                        : fmt::format("{} {}", grouped(count), plural);
}

std::string duration(double milliseconds) {
  if (milliseconds < 999.5) return fmt::format("{:.3g} ms", milliseconds);
  if (milliseconds < 59'950) return fmt::format("{:.3g} s", milliseconds / 1000);
  const Index seconds = std::llround(milliseconds / 1000);
  if (seconds < 3600) return fmt::format("{} min {:02} s", seconds / 60, seconds % 60);
  return fmt::format("{} h {:02} min", seconds / 3600, seconds / 60 % 60);
}

std::string percent(std::optional<double> fraction) {
  return fraction ? fmt::format("{:.1f}%", 100 * *fraction) : "-";
}

std::string describe(const Dataset& data) {
  std::string text = data.level == Level::graphs ? counted(count_items(data), "graph") + ", " : "";
  text += counted(data.graph.nodes(), "node");
  if (!data.types.empty()) text += " of " + counted(std::ssize(data.types), "type");
  text += ", " + counted(data.graph.edges(), data.graph.weighted() ? "weighted edge" : "edge");
  if (!data.schema.relations.empty()) {
    text += " of " + counted(std::ssize(data.schema.relations), "relation");
  }
  if (data.features) text += ", " + counted(data.features->columns(), "feature");
  if (data.labels) text += ", " + count_outputs(data.classes, data.task);
  if (data.labels && data.level == Level::edges) text += " on edges";
  return text;
}

std::string count_outputs(Index count, Task task) {
  if (task == Task::regression) return counted(count, "target") + " to regress";
  return task == Task::classes ? counted(count, "class", "classes") : counted(count, "label");
}

std::string describe(const Architecture& model) {
  const ModelType& type = *model.type;
  std::string text =
      fmt::format("{} of {}", type.title, counted(model.layers() - type.added_layers, "layer"));
  if (model.widths.size() > 2 || model.decoder != Decoder::none) {
    text += type.defaults.heads ? ", " + counted(model.heads, "head") + " of" : ", hidden";
    text += fmt::format(" width {}", model.widths[1] / model.heads);
  }
  if (type.defaults.hops) text += ", " + counted(model.hops, "hop");
  if (type.defaults.aggregator) text += fmt::format(", by {}", name_of(model.aggregator));
  if (model.norm != Norm::none) text += fmt::format(", {} norm", name_of(model.norm));
  if (model.activation != Activation::automatic) {
    text += fmt::format(", {}", name_of(model.activation));
  }
  if (model.residual) text += ", residuals";
  if (model.feed_forward) text += ", feed-forward blocks";
  if (model.jump) text += ", jumping knowledge";
  if (model.input_map) text += ", an input map";
  if (model.output_map && !model.has_head()) text += ", an output map";
  if (model.level == Level::graphs) text += fmt::format(", {} pooling", name_of(model.pooling));
  if (model.decoder != Decoder::none) {
    text += model.decoder == Decoder::dot ? ", a dot decoder" : ", a DistMult decoder";
  }
  return text;
}

std::string figure(std::optional<double> value, Metric metric) {
  return value && metric == Metric::rmse ? fmt::format("{:.4g}", *value) : percent(value);
}

std::string line(std::string_view label, std::string_view value) {
  return fmt::format("{:<12}{}\n", label, value);
}

Report report_devices(const Communicator& communicator) {
  const Context& context = communicator.context();
  const JobLayout& layout = communicator.layout();
  std::string text = context.info().name;
  if (communicator.size() > 1) {
    text += fmt::format(", {} ranks by {}", communicator.size(), layout.transport);
    if (context.on_gpu() && layout.sharers > 1) {
      text += fmt::format(", {} to a GPU", layout.sharers);
    }
  } else if (!context.on_gpu()) {
    text += ", " + counted(thread_count(), "thread");
  }
  return {.json = {{"device", context.device().name()},
                   {"device_name", context.info().name},
                   {"threads", thread_count()},
                   {"ranks", communicator.size()},
                   {"ranks_per_device", layout.sharers},
                   {"transport", layout.transport}},
          .text = line("device", text)};
}

Report report_exchange(int ranks, const Tuning& tuning, Index rows_moved) {
  if (ranks == 1) return {.json = {{"exchange", nullptr}, {"rows_moved", 0}}};
  std::string how(name_of(tuning.strategy));
  if (tuning.strategy == Strategy::pipelined) how += " in " + counted(tuning.pieces, "piece");
  if (tuning.strategy == Strategy::columns) how += " in " + counted(tuning.slices, "slice");
  return {.json = {{"exchange", name_of(tuning.strategy)}, {"rows_moved", rows_moved}},
          .text = line("exchange",
                       fmt::format("{}, {} an aggregation", how, counted(rows_moved, "row")))};
}

Report report_features(FeatureForm form) {
  const bool streamed = form == FeatureForm::streamed;
  return {.json = {{"features_streamed", streamed}},
          .text = streamed
                      ? line("features", "streamed from host memory, for lack of room on the GPU")
                      : ""};
}

Report report_sampling(const TrainOptions& options, const Learner& learner) {
  if (options.fanouts.empty()) return {};
  constexpr std::array places{"device", "pinned", "host"};
  const auto [edges, features, cached_rows] = learner.stored()->residences();
  const bool is_in_pieces = learner.facts().is_in_pieces;
  Report report{
      {{"fanout", options.fanouts},
       {"steps_per_epoch", learner.step_count()},
       {"unplanned_steps", learner.sampled()->unplanned_steps()},
       {"scored_in_pieces", is_in_pieces},
       {"edges_in", places.at(static_cast<int>(edges))},
       {"features_in", places.at(static_cast<int>(features))},
       {"cached_rows", cached_rows},
       {"embeddings_mapped", learner.model().has_mapped_table()},
       {"cached_embeddings", learner.sampled()->cached_table_rows()}},
      line("sampled", fmt::format("fan-outs {}, in {} an epoch{}", fmt::join(options.fanouts, ","),
                                  counted(learner.step_count(), "step"),
                                  is_in_pieces ? "; scored in pieces" : ""))};
  if (features == Residence::device) return report;
  report.text += line(
      "features", fmt::format("in {} memory, with {} on the GPU",
                              places.at(static_cast<int>(features)), counted(cached_rows, "row")));
  return report;
}

Report report_recomputing(Index steps) {
  return {.json = {{"recomputed_steps", steps}},
          .text = steps == 0 ? ""
                             : line("recomputed",
                                    counted(steps, "step") + " in each epoch, for lack of memory")};
}

Report report_model(const Architecture& model, Task task, Precision precision) {
  return {
      .json = {{"model", model.type->name},
               {"widths", model.widths},
               {"task", name_of(task)},
               {"level", fmt::format("{}s", noun_of(model.level))},
               {"precision", name_of(precision)}},
      .text = line("model", describe(model) + (precision == Precision::fp32
                                                   ? ""
                                                   : fmt::format(", in {}", name_of(precision))))};
}

Report report_split(const Dataset& data, std::string_view remark) {
  const Tensor& split = data.split;
  const auto key = [&](const char* part) {
    return fmt::format("{}_{}s", part, noun_of(data.level));
  };
  const Index train = count_part(split, Part::train);
  const Index valid = count_part(split, Part::valid);
  const Index test = count_part(split, Part::test);
  return {.json = {{key("train"), train}, {key("valid"), valid}, {key("test"), test}},
          .text = line("split", fmt::format("train {}, validation {}, test {}{}", grouped(train),
                                            grouped(valid), grouped(test), remark))};
}

Report report_edges(const Dataset& data, bool adds_reverses) {
  const Graph& graph = data.graph;
  const Index relations = std::ssize(data.schema.relations);
  std::string text = relations > 0
                         ? counted(relations, "relation") +
                               (adds_reverses ? ", and the reverse of each" : ", as listed")
                     : graph.symmetric() ? "undirected"
                                         : "directed, as listed";
  if (graph.weighted()) {
    text += data.schema.weight ? ", weighted by " + data.schema.weight.describe() : ", weighted";
  }
  const Index features = width_of(data.edge_features);
  if (features > 0) text += ", with " + counted(features, "feature");
  std::vector<std::string> names;
  for (const FeatureColumn& column : data.schema.edge_features) {
    if (!column.name.empty()) names.push_back(column.name);
  }
  if (features > 0 && !names.empty()) {
    text += " from " + quote(fmt::format("{}", fmt::join(names, ", ")));
  }
  if (!graph.symmetric() && relations == 0) text += "; --undirected adds the reverses";
  if (data.dropped_edges > 0) text += fmt::format("; {} dropped", grouped(data.dropped_edges));
  return {.json = {{"direction", graph.symmetric() ? "undirected" : "directed"},
                   {"edges", graph.edges()},
                   {"weighted", graph.weighted()},
                   {"edge_features", features},
                   {"relations", relations},
                   {"dropped_edges", data.dropped_edges}},
          .text = line("edges", text)};
}

Report report_ratings(const std::vector<Rating>& ratings, const Readout& readout,
                      const std::vector<std::string>& class_names) {
  Report report;
  const auto add_keys = [&](Metric metric, const Quality& quality) {
    for (const auto& [part, value] :
         {std::pair{"train_", quality.train}, {"valid_", quality.valid}, {"test_", quality.test}}) {
      report.json[part + key_of(metric)] = value ? Json(*value) : Json();
    }
  };
  add_keys(Metric::accuracy, {});
  for (const auto& [metric, quality] : ratings) {
    add_keys(metric, quality);
    report.text +=
        line(title_of(metric),
             fmt::format("train {}, validation {}, test {}", figure(quality.train, metric),
                         figure(quality.valid, metric), figure(quality.test, metric)));
  }
  if (const auto positive = readout.positive_class) {
    const bool is_named = !class_names.empty();
    report.json["positive_class"] = is_named ? Json(class_names.at(*positive)) : Json(*positive);
    report.text += line("positive", fmt::format("class {}, for F1 and the AUCs",
                                                is_named ? quote(class_names.at(*positive))
                                                         : std::to_string(*positive)));
  }
  return report;
}

}  // namespace vicinal::runs
