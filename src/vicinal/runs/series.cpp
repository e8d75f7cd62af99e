// Several runs, on other seeds or other splits, and their mean.
#include <cmath>

#include <fmt/format.h>

#include "vicinal/gnn/history.hpp"
#include "vicinal/runs/problem.hpp"
#include "vicinal/runs/run_folder.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::runs {
namespace {

constexpr std::array<std::pair<const char*, std::optional<double> Quality::*>, 3> named_parts{
    {{"train", &Quality::train}, {"valid", &Quality::valid}, {"test", &Quality::test}}};

/// The mean, and the deviation of a sample. None unless every run has the figure.
std::optional<std::pair<double, double>> moments_of(const std::vector<Trained>& runs,
                                                    const std::string& key) {
  double sum = 0;
  double squares = 0;
  for (const Trained& run : runs) {
    if (!run.report.json.value(key, Json()).is_number()) return std::nullopt;
    sum += run.report.json[key].get<double>();
  }
  const auto count = static_cast<double>(runs.size());
  for (const Trained& run : runs) {
    squares += std::pow(run.report.json[key].get<double>() - sum / count, 2);
  }
  return std::pair(sum / count, std::sqrt(squares / (count - 1)));
}

/// The model is that of the run that is best on validation, or else of the first.
Trained summary_of(const std::vector<Trained>& runs) {
  const auto badness = [](const Trained& run) {
    const auto& [metric, quality] = run.ratings.front();
    return (metric == Metric::rmse ? 1 : -1) * quality.valid.value_or(0);
  };
  const auto best = std::ranges::min_element(runs, {}, badness);
  Trained all = *best;
  Report& report = all.report;
  report.text = fmt::format(
      "Run {} of {} is the best on validation:\n{}\nThe mean and the deviation of all:\n",
      best - runs.begin() + 1, runs.size(), report.text);
  for (const Rating& rating : all.ratings) {
    std::string text;
    for (const auto& [part, which] : named_parts) {
      const std::string key = fmt::format("{}_{}", part, key_of(rating.metric));
      const auto moments = moments_of(runs, key);
      report.json[key] = moments ? Json(moments->first) : Json();
      report.json[key + "_std"] = moments ? Json(moments->second) : Json();
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ",
                          which == &Quality::valid ? "validation" : part,
                          !moments ? "-"
                                   : fmt::format("{} ± {}", figure(moments->first, rating.metric),
                                                 figure(moments->second, rating.metric)));
    }
    report.text += line(title_of(rating.metric), text);
  }
  for (const Trained& run : runs) report.json["runs"].push_back(run.report.json);
  return all;
}

}  // namespace

Trained train(const TrainRequest& request, Session& session, const DatasetSource& source,
              const std::function<void(const Epoch&)>& on_epoch) {
  check_request(request);
  session.start_job();
  const bool takes_all = session.options().files.takes_all_splits;
  if (request.runs == 1 && !takes_all) return train_once(request, session, source, on_epoch);
  const auto numbered_run = [&](Index number) {
    TrainRequest own = request;
    own.seed = request.seed + number;
    if (!request.out.empty()) {
      own.out = (Path(request.out) / fmt::format("run-{}", number + 1)).string();
    }
    return own;
  };
  for (Index number = 0; session.speaks() && number < request.runs; ++number) {
    RunFolder::check(numbered_run(number));
  }
  std::vector<Trained> runs;
  for (Index number = 0, splits = 1; number < splits * request.runs; ++number) {
    TrainRequest own = numbered_run(number);
    if (number > 0) {
      own.model = runs.front().model;
      own.search = 0;
    }
    const auto read = [&](DatasetOptions options) {
      if (takes_all) {
        options.files.split_index = number / request.runs;
        options.files.spellings["split-index"] = std::to_string(options.files.split_index);
      }
      if (number > 0) options.files.text.observer.on_note = {};
      Dataset data = source(options);
      if (takes_all) splits = data.splits;
      session.say(fmt::format("Run {} of {}.", number + 1, splits * request.runs));
      return data;
    };
    runs.push_back(train_once(own, session, read, on_epoch));
  }
  if (runs.size() == 1 || !session.speaks()) return runs.front();
  Trained all = summary_of(runs);
  all.report += runs.front().searched;
  return all;
}

}  // namespace vicinal::runs
