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

std::string describe(const Context& context) {
  if (context.on_gpu()) return context.info().name;
  return fmt::format("{}, {}", context.info().name, counted(thread_count(), "thread"));
}

std::string describe(const Dataset& data) {
  std::string text =
      counted(data.graph.nodes(), "node") + ", " + counted(data.graph.edges(), "edge");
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

Json to_json(const Context& context) {
  return {{"device", context.device().name()},
          {"device_name", context.info().name},
          {"threads", thread_count()}};
}

Json to_json(const Accuracy& accuracy) {
  const auto value = [](std::optional<double> share) { return share ? Json(*share) : Json(); };
  return {{"train_accuracy", value(accuracy.train)},
          {"valid_accuracy", value(accuracy.valid)},
          {"test_accuracy", value(accuracy.test)}};
}

}  // namespace vicinal::cli
