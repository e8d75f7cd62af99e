#include "vicinal/graph/feature_columns.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/graph/encoders.hpp"
#include "vicinal/io/heading.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// In that letter case, or else in any.
std::optional<Index> find_feature_column(const std::vector<FeatureColumn>& columns,
                                         const std::string& name) {
  auto found = std::ranges::find(columns, name, &FeatureColumn::name);
  if (found == columns.end()) {
    found = std::ranges::find_if(columns, [&](const FeatureColumn& column) {
      return fits_name(column.name, lower_case(name));
    });
  }
  return found == columns.end() ? std::nullopt : std::optional(found - columns.begin());
}

/// Where in the matrix each of the features lies that the model takes from a column; or -1.
void add_places(const Path& path, const FeatureColumn& wanted, const FeatureColumn& found,
                NodeId start, std::vector<NodeId>& places) {
  if (wanted.categories.empty() != found.categories.empty() || wanted.is_date != found.is_date ||
      (wanted.categories.empty() && wanted.values() != found.values())) {
    fail_in(path, fmt::format("{} does not hold what the model reads there; use the features that "
                              "it was trained on",
                              found.describe()));
  }
  for (NodeId i = 0; i < wanted.width; ++i) {
    const auto& all = found.categories;
    const Index place =
        all.empty() ? i
                    : std::ranges::find(all, category_key(wanted.categories[i]), category_key) -
                          all.begin();
    places.push_back(place < found.width ? start + static_cast<NodeId>(place) : -1);
  }
}

}  // namespace

std::vector<FeatureColumn> feature_columns_of(const Dataset& data) {
  if (!data.schema.features.empty()) return data.schema.features;
  std::vector<FeatureColumn> columns(features_of(data).columns());
  for (Index place = 0; FeatureColumn& column : columns) column.place = place++;
  return columns;
}

std::vector<NodeId> starts_of(const std::vector<FeatureColumn>& columns) {
  std::vector<NodeId> starts{0};
  for (const FeatureColumn& column : columns) {
    starts.push_back(starts.back() + static_cast<NodeId>(column.width));
  }
  return starts;
}

void keep_feature_columns(Dataset& data, const std::vector<Index>& kept) {
  if (kept.empty()) fail_in(data.features_source, "no feature is left; add --features none");
  const std::vector<FeatureColumn> columns = feature_columns_of(data);
  const std::vector<NodeId> starts = starts_of(columns);
  Schema& schema = data.schema;
  if (schema.features.empty()) schema.feature_file_width = std::ssize(columns);
  schema.features.clear();
  std::vector<NodeId> places;
  for (const Index i : kept) {
    schema.features.push_back(columns[i]);
    for (NodeId place = starts[i]; place < starts[i + 1]; ++place) places.push_back(place);
  }
  data.features = features_of(data).take_columns(places);
}

void choose_feature_columns(Dataset& data, const ReadOptions& options) {
  if (options.feature_columns.empty() && options.ignored_columns.empty()) return;
  const std::vector<FeatureColumn> columns = feature_columns_of(data);
  const auto chosen = [&](const std::string& choice) {
    if (const auto named = find_feature_column(columns, choice)) return *named;
    const Index number = parse_integer(choice).value_or(0);
    if (number >= 1 && number <= std::ssize(columns)) return number - 1;
    fail_in(data.features_source, fmt::format("it has no column {}; give a number from 1 to {}",
                                              quote(choice), columns.size()));
  };
  std::vector<Index> kept(options.feature_columns.empty() ? columns.size() : 0);
  std::iota(kept.begin(), kept.end(), 0);
  for (const std::string& choice : options.feature_columns) kept.push_back(chosen(choice));
  for (const std::string& choice : options.ignored_columns) std::erase(kept, chosen(choice));
  keep_feature_columns(data, kept);
}

void match_feature_columns(Dataset& data, const Schema& trained) {
  const std::vector<FeatureColumn>& wanted = trained.features;
  if (wanted.empty()) return;
  if (data.schema.features.empty()) {
    // An array has no names. Any other width than the model's is refused with both.
    if (trained.has_feature_table || features_of(data).columns() != trained.feature_file_width) {
      return;
    }
    std::vector<Index> kept(wanted.size());
    std::ranges::transform(wanted, kept.begin(), &FeatureColumn::place);
    return keep_feature_columns(data, kept);
  }
  std::vector<FeatureColumn>& columns = data.schema.features;
  const bool by_name = trained.names_features() && data.schema.names_features();
  if (!by_name && wanted.size() != columns.size()) return;
  const std::vector<NodeId> starts = starts_of(columns);
  std::vector<NodeId> places;
  std::vector<std::vector<float>> fills(columns.size());
  for (Index i = 0; i < std::ssize(wanted); ++i) {
    const auto found = by_name ? find_feature_column(columns, wanted[i].name) : i;
    if (!found) {
      fail_in(
          data.features_source,
          fmt::format("it has no column {}, which the model reads; convert the data set with it",
                      wanted[i].describe()));
    }
    add_places(data.features_source, wanted[i], columns[*found], starts[*found], places);
    fills[*found] = wanted[i].fill;
  }
  data.features = with_gaps_filled(features_of(data), columns, fills).take_columns(places);
  columns = wanted;
  data.schema.feature_file_width = trained.feature_file_width;
}

}  // namespace vicinal
