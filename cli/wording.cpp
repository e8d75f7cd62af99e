#include "cli/wording.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include <fmt/format.h>

#include "vicinal/gnn/history.hpp"

namespace vicinal::cli {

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

std::string percent(std::optional<double> share) {
  return share ? fmt::format("{:.1f}%", 100 * *share) : "-";
}

std::string describe(const Dataset& data) {
  std::string text = counted(data.graph.nodes(), "node") + ", " +
                     counted(data.graph.edges(), data.graph.weighted() ? "weighted edge" : "edge");
  if (data.features) text += ", " + counted(data.features->columns(), "feature");
  if (data.labels) text += ", " + count_outputs(data.classes, data.task);
  return text;
}

std::string count_outputs(Index count, Task task) {
  if (task == Task::regression) return counted(count, "target") + " to regress";
  return task == Task::classes ? counted(count, "class", "classes") : counted(count, "label");
}

std::string describe(const Architecture& model) {
  std::string text(name_of(model.kind));
  std::ranges::transform(text, text.begin(), [](char letter) {
    return letter == 'v' ? letter : static_cast<char>(std::toupper(letter));
  });
  text += " of " + counted(model.layers(), "layer");
  if (model.layers() > 1) {
    text += has_heads(model.kind) ? ", " + counted(model.heads, "head") + " of" : ", hidden";
    text += fmt::format(" width {}", model.widths[1] / model.heads);
  }
  if (has_hops(model.kind)) text += ", " + counted(model.hops, "hop");
  if (model.kind == ModelKind::sage) text += fmt::format(", by {}", name_of(model.aggregator));
  if (model.norm != Norm::none) text += fmt::format(", {} norm", name_of(model.norm));
  return model.residual ? text + ", residuals" : text;
}

std::string figure(std::optional<double> value, Metric metric) {
  return value && metric == Metric::rmse ? fmt::format("{:.4g}", *value) : percent(value);
}

std::string line(std::string_view label, std::string_view value) {
  return fmt::format("{:<12}{}\n", label, value);
}

Report report_devices(const Communicator& communicator) {
  const Context& context = communicator.context();
  const Topology& topology = communicator.topology();
  std::string text = context.info().name;
  if (communicator.size() > 1) {
    text += fmt::format(", {} ranks by {}", communicator.size(), topology.transport);
    if (context.on_gpu() && topology.sharers > 1) {
      text += fmt::format(", {} to a GPU", topology.sharers);
    }
  } else if (!context.on_gpu()) {
    text += ", " + counted(thread_count(), "thread");
  }
  return {.json = {{"device", context.device().name()},
                   {"device_name", context.info().name},
                   {"threads", thread_count()},
                   {"ranks", communicator.size()},
                   {"ranks_per_device", topology.sharers},
                   {"transport", topology.transport}},
          .text = line("device", text)};
}

Report report_exchange(int ranks, const Tuning& tuning, Index rows_moved) {
  if (ranks == 1) return {.json = {{"exchange", nullptr}, {"rows_moved", 0}}};
  std::string how(name_of(tuning.strategy));
  if (tuning.strategy == Strategy::pipelined) how += " in " + counted(tuning.pieces, "piece");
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

Report report_model(const Architecture& model, Task task, Precision precision) {
  return {
      .json = {{"model", name_of(model.kind)},
               {"widths", model.widths},
               {"task", name_of(task)},
               {"precision", name_of(precision)}},
      .text = line("model", describe(model) + (precision == Precision::fp32
                                                   ? ""
                                                   : fmt::format(", in {}", name_of(precision))))};
}

Report report_split(const Tensor& split, std::string_view remark) {
  const Index train = count_part(split, Part::train);
  const Index valid = count_part(split, Part::valid);
  const Index test = count_part(split, Part::test);
  return {.json = {{"train_nodes", train}, {"valid_nodes", valid}, {"test_nodes", test}},
          .text = line("split", fmt::format("train {}, validation {}, test {}{}", grouped(train),
                                            grouped(valid), grouped(test), remark))};
}

Report report_edges(const Dataset& data) {
  const Graph& graph = data.graph;
  std::string text = graph.symmetric() ? "undirected" : "directed, as listed";
  if (graph.weighted()) {
    text += data.schema.weight ? ", weighted by " + data.schema.weight.describe() : ", weighted";
  }
  if (!graph.symmetric()) text += "; --undirected adds the reverses";
  return {.json = {{"direction", graph.symmetric() ? "undirected" : "directed"},
                   {"edges", graph.edges()},
                   {"weighted", graph.weighted()}},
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

}  // namespace vicinal::cli
