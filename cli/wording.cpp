#include "cli/wording.hpp"

#include <cmath>

#include <fmt/format.h>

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
  if (data.labels) text += ", " + counted(data.classes, "class", "classes");
  return text;
}

std::string describe(const Accuracy& accuracy) {
  return fmt::format("train {}, validation {}, test {}", percent(accuracy.train),
                     percent(accuracy.valid), percent(accuracy.test));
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

Json to_json(const Accuracy& accuracy) {
  const auto value = [](std::optional<double> share) { return share ? Json(*share) : Json(); };
  return {{"train_accuracy", value(accuracy.train)},
          {"valid_accuracy", value(accuracy.valid)},
          {"test_accuracy", value(accuracy.test)}};
}

}  // namespace vicinal::cli
