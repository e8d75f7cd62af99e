#include "vicinal/graph/encoders.hpp"

#include <cmath>
#include <numbers>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/feature_columns.hpp"
#include "vicinal/graph/parts.hpp"
#include "vicinal/graph/split.hpp"

namespace vicinal {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// Over the training rows, of which the last entry is the count. A gap adds only to its flag.
std::vector<double> training_sums(const Features& features,
                                  const std::vector<FeatureColumn>& columns, const Part* split) {
  const std::vector<NodeId> starts = starts_of(columns);
  const Tensor held = features.held();
  const ConstMatrix rows = held.matrix();
  const Index block = std::max<Index>(ceil_div(features.rows(), 64), 1);
  std::vector parts(ceil_div(features.rows(), block), std::vector<double>(rows.columns + 1));
  parallel_for(features.rows(), block, [&](Index node) {
    if ((split != nullptr && split[node] != Part::train) || features.place_of(node) < 0) return;
    std::vector<double>& sums = parts[node / block];
    const float* values = rows.row(features.place_of(node));
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const Index last = starts[i + 1] - 1;
      // The flag of edges that merged may be a fraction.
      const bool is_gap = columns[i].has_gaps && values[last] != 0;
      for (Index c = is_gap ? last : starts[i]; c <= last; ++c) sums[c] += is_gap ? 1 : values[c];
    }
    ++sums.back();
  });
  std::vector<double> all(rows.columns + 1);
  for (const auto& part : parts) std::ranges::transform(all, part, all.begin(), std::plus());
  return combine_each(*features.holders(), std::move(all));
}

}  // namespace

void encode_date(double seconds, float* to) {
  const double days = std::floor(seconds / seconds_in_day);
  *to++ = static_cast<float>(days);
  for (const double turns : {days / 365.2425, days / 7, seconds / seconds_in_day}) {
    const auto angle = static_cast<float>(full_turn * (turns - std::round(turns)));
    *to++ = std::sin(angle);
    *to++ = std::cos(angle);
  }
}

double decode_date(const float* features) {
  const double turns = std::atan2(double{features[5]}, double{features[6]}) / full_turn;
  const double seconds = std::round(seconds_in_day * turns);
  return seconds_in_day * features[0] + (seconds < 0 ? seconds + seconds_in_day : seconds);
}

void fit_encoders(Features& features, std::vector<FeatureColumn>& columns, const Tensor& split) {
  const std::vector<double> sums = training_sums(features, columns, split.data<Part>());
  std::vector<FeatureColumn> fitted;
  std::vector<std::vector<float>> fills;
  std::vector<NodeId> kept;
  for (NodeId start = 0; const FeatureColumn& given : columns) {
    FeatureColumn column = given;
    const double gaps = given.has_gaps ? sums[start + given.values()] : 0;
    column.has_gaps = gaps > 0;
    column.categories.clear();
    column.fill.clear();
    const std::size_t before = kept.size();
    for (NodeId i = 0; i < given.values() + (column.has_gaps ? 1 : 0); ++i) {
      if (!given.categories.empty() && sums[start + i] == 0) continue;
      kept.push_back(start + i);
      if (!given.categories.empty()) {
        column.categories.push_back(given.categories[i]);
      } else if (i < given.values()) {
        column.fill.push_back(
            static_cast<float>(sums[start + i] / std::max(sums.back() - gaps, 1.0)));
      }
    }
    column.width = static_cast<Index>(kept.size() - before);
    fills.push_back(column.fill);
    if (column.width > 0) fitted.push_back(std::move(column));
    start += static_cast<NodeId>(given.width);
  }
  if (fitted.empty()) {
    throw InputError("no feature has a value in the training rows; give some one");
  }
  features = with_gaps_filled(features, columns, fills).take_columns(kept);
  columns = std::move(fitted);
}

Features with_gaps_filled(const Features& features, const std::vector<FeatureColumn>& columns,
                          const std::vector<std::vector<float>>& fills) {
  if (std::ranges::none_of(columns, &FeatureColumn::has_gaps)) return features;
  const std::vector<NodeId> starts = starts_of(columns);
  // In place: the matrix is a reader's own, or a private mapping.
  const Tensor dense = features.held();
  parallel_for(dense.rows(), rows_per_block(dense.columns()),
               [&, rows = dense.matrix()](Index row) {
                 for (std::size_t i = 0; i < columns.size(); ++i) {
                   if (!columns[i].has_gaps || rows.row(row)[starts[i + 1] - 1] == 0) continue;
                   std::ranges::copy(fills[i], rows.row(row) + starts[i]);
                 }
               });
  return features.with_held(dense);
}

std::string describe_encoding(const FeatureColumn& column) {
  if (!column.categories.empty()) {
    return column.width == 1 ? "1 category" : fmt::format("{} categories", column.width);
  }
  const std::string values = column.is_date        ? "a date, as its day and its cycles"
                             : column.values() > 1 ? fmt::format("{} numbers", column.values())
                             : column.is_boolean   ? "yes or no"
                                                   : "a number";
  return column.has_gaps ? values + ", and a flag for gaps" : values;
}

}  // namespace vicinal
