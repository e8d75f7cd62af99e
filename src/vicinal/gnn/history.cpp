#include "vicinal/gnn/history.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "vicinal/io/chart.hpp"

namespace vicinal {

std::string key_of(Metric metric) {
  std::string key(name_of(metric));
  std::ranges::replace(key, '-', '_');
  return key;
}

std::string_view title_of(Metric metric) {
  constexpr auto titles =
      std::to_array<std::string_view>({"accuracy", "F1", "ROC AUC", "RMSE", "PR AUC", "MRR",
                                       "Hits@1", "Hits@3", "Hits@10", "recall@20", "NDCG@20"});
  return titles.at(static_cast<std::size_t>(metric));
}

void write_history_csv(OutputFile& file, const std::vector<Epoch>& history, Metric metric) {
  const auto cell = [](std::optional<double> value) {
    return value ? fmt::format("{:.7g}", *value) : "";
  };
  file.write(
      fmt::format("epoch,train_loss,train_{0},valid_{0},test_{0},epoch_ms\n", key_of(metric)));
  for (const Epoch& epoch : history) {
    const Quality& quality = epoch.quality;
    file.write(fmt::format("{},{},{},{},{},{:.4g}\n", epoch.number, epoch.loss, cell(quality.train),
                           cell(quality.valid), cell(quality.test), epoch.train_ms));
  }
  file.commit();
}

void write_history_svg(OutputFile& file, const TrainResult& result) {
  const auto curve = [&](const char* name, const auto& value_of) {
    Curve points{name};
    for (const Epoch& epoch : result.history) {
      if (const std::optional<double> value = value_of(epoch)) {
        points.points.push_back({static_cast<double>(epoch.number), *value});
      }
    }
    return points;
  };
  const auto part = [&](const char* name, std::optional<double> Quality::* which) {
    return curve(name, [&](const Epoch& epoch) { return epoch.quality.*which; });
  };
  const Mark best{static_cast<double>(result.best.number),
                  fmt::format("best: epoch {}", result.best.number)};
  file.write(draw_charts(
      {{"loss", "epoch", {curve("train", [](const Epoch& epoch) { return epoch.loss; })}, best},
       {std::string(title_of(result.ratings.front().metric)),
        "epoch",
        {part("train", &Quality::train), part("validation", &Quality::valid),
         part("test", &Quality::test)},
        best}}));
  file.commit();
}

}  // namespace vicinal
