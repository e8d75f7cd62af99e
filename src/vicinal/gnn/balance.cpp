#include "vicinal/gnn/balance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/graph/formats/options.hpp"

namespace vicinal {
namespace {

void require_classes(std::string_view option, const Dataset& data) {
  if (data.task == Task::classes) return;
  throw InputError(
      fmt::format("{} is for --task class, not {}; leave it out", option, name_of(data.task)));
}

Index class_called(std::string_view option, std::string_view text, const Dataset& data) {
  const std::vector<std::string>& names = data.class_names;
  const std::string word = lower_case(text);
  Index number = std::ranges::find(names, text) - names.begin();
  if (names.empty()) {
    number = word == "true" ? 1 : word == "false" ? 0 : parse_integer(text).value_or(-1);
  }
  if (number >= 0 && number < data.classes) return number;
  throw InputError(fmt::format("{} names {}, which is no class; give {}", option, quote(text),
                               names.empty()
                                   ? fmt::format("a number from 0 to {}", data.classes - 1)
                                   : "one such as " + quote(names.front())));
}

float weight_in(std::string_view text) {
  const auto weight = static_cast<float>(parse_real(trim(text)).value_or(NAN));
  if (weight >= 0 && std::isfinite(weight)) return weight;
  throw InputError(
      fmt::format("--class-weights has {}; give balanced, or numbers from 0 up", quote(text)));
}

}  // namespace

ClassCounts count_training_classes(Task task, Index classes, const Tensor& labels,
                                   const Tensor& split) {
  if (task == Task::regression || task == Task::link) return {};
  ClassCounts counts(task == Task::classes ? classes : 2);
  const auto parts = split.span<const Part>();
  for (Index node = 0; node < std::ssize(parts); ++node) {
    if (parts[node] != Part::train) continue;
    if (task == Task::classes) {
      ++counts.at(labels.data<std::int32_t>()[node]);
      continue;
    }
    for (const float label : std::span(labels.data<float>() + node * classes, classes)) {
      ++counts[label > 0 ? 1 : 0];
    }
  }
  return counts;
}

Metric suited_metric(Task task, const ClassCounts& counts) {
  if (counts.empty()) return usual_metric(task);
  const Index most = std::ranges::max(counts);
  const Index others = std::reduce(counts.begin(), counts.end()) - most;
  return others > 0 && most > 2 * others ? Metric::roc_auc : usual_metric(task);
}

std::optional<Index> usual_positive_class(const ClassCounts& counts, bool have_names) {
  std::vector<Index> present;
  for (Index i = 0; i < std::ssize(counts); ++i) {
    if (counts[i] > 0 || counts.size() == 2) present.push_back(i);
  }
  if (present.size() != 2) return std::nullopt;
  const bool first_is_rare = (have_names ? 1 : 2) * counts[present[0]] < counts[present[1]];
  return present[first_is_rare ? 0 : 1];
}

Index parse_positive_class(const std::string& text, const Dataset& data) {
  require_classes("--positive-class", data);
  return class_called("--positive-class", text, data);
}

std::vector<float> parse_class_weights(const std::string& text, const Dataset& data) {
  require_classes("--class-weights", data);
  std::vector<float> weights(data.classes, 1);
  if (text == "balanced") {
    std::ranges::transform(
        count_training_classes(data.task, data.classes, data.labels, data.split), weights.begin(),
        [](Index count) { return count > 0 ? 1 / static_cast<float>(count) : 0; });
    return weights;
  }
  const std::vector<std::string> items = items_of(text);
  if (text.find('=') == std::string::npos) {
    std::vector<float> listed(items.size());
    std::ranges::transform(items, listed.begin(), weight_in);
    if (listed.size() == weights.size()) return listed;
    throw InputError(
        fmt::format("--class-weights has {} for {} classes; give each one, or write "
                    "CLASS=WEIGHT",
                    items.size(), data.classes));
  }
  for (const std::string_view item : items) {
    const std::size_t sign = std::min(item.rfind('='), item.size() - 1);
    weights[class_called("--class-weights", trim(item.substr(0, sign)), data)] =
        weight_in(item.substr(std::min(sign + 1, item.size())));
  }
  return weights;
}

}  // namespace vicinal
