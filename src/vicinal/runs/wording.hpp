// How reports put numbers, models, devices and metrics.
#pragma once

#include <optional>
#include <string>

#include "vicinal/gnn/learner.hpp"
#include "vicinal/gnn/metrics.hpp"
#include "vicinal/kernels/spmm/plan.hpp"
#include "vicinal/runs/report.hpp"

namespace vicinal::runs {

/// "1,234,567".
std::string grouped(Index count);
/// "1 node", "2,708 nodes". `plural` is for nouns that do not just take an s.
std::string counted(Index count, std::string_view noun, std::string_view plural = {});
/// Three digits in a fitting unit: "0.35 ms", "12.1 s", "4 min 05 s".
std::string duration(double milliseconds);
/// "81.5%", or a dash.
std::string percent(std::optional<double> fraction);

/// "2,708 nodes, 10,556 edges, 1,433 features, 7 classes", as far as it has them.
std::string describe(const Dataset& data);
/// "7 classes", "112 labels" or "1 target to regress".
std::string count_outputs(Index count, Task task);
/// "GAT of 2 layers, 8 heads of width 8".
std::string describe(const Architecture& model);
/// A percentage, or an RMSE to four digits; or a dash.
std::string figure(std::optional<double> value, Metric metric);

/// A label and its value as one line of a report.
std::string line(std::string_view label, std::string_view value);

/// What a command ran on, as rank 0 sees it.
Report report_devices(const Communicator& communicator);
/// How ranks exchanged rows; nothing but the JSON for one rank.
Report report_exchange(int ranks, const Tuning& tuning, Index rows_moved);
/// A line only where the features were streamed, since that costs time.
Report report_features(FeatureForm form);
/// Nothing, unless the steps are sampled.
Report report_sampling(const TrainOptions& options, const Learner& learner);
Report report_recomputing(Index steps);

Report report_model(const Architecture& model, Task task, Precision precision);
Report report_split(const Dataset& data, std::string_view remark = {});
/// Keys such as `test_f1`, null for an empty part. Those of accuracy are always there.
Report report_ratings(const std::vector<Rating>& ratings, const Readout& readout,
                      const std::vector<std::string>& class_names);
/// Which way the messages go, and the weights that they take.
Report report_edges(const Dataset& data, bool adds_reverses);

}  // namespace vicinal::runs
