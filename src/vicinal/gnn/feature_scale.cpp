#include "vicinal/gnn/feature_scale.hpp"

#include <algorithm>
#include <cmath>

#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/io/choices.hpp"

namespace vicinal {
namespace {

constexpr std::array<std::string_view, 3> scaling_names{"auto", "yes", "no"};

/// A column is out of scale where two of its measures differ by more than this.
constexpr double tolerance = 10;
constexpr Index sampled_rows = 8192;

/// At even steps through the training nodes, so that a mapped file is hardly read.
Tensor training_sample(const Features& given, const Tensor& split) {
  const Index step = std::max<Index>(ceil_div(count_part(split, Part::train), sampled_rows), 1);
  std::vector<NodeId> rows;
  const auto* parts = split.data<Part>();
  for (Index node = 0, seen = 0, count = split.size(); node < count; ++node) {
    if (parts[node] == Part::train && seen++ % step == 0) rows.push_back(static_cast<NodeId>(node));
  }
  const Tensor features = given.held();
  if (!features.device().is_gpu()) return take_rows(given, Tensor::of(rows)).dense();
  Context context(features.device());
  const Tensor sample =
      context.empty(Layout::contiguous(DType::float32, {std::ssize(rows), features.columns()}));
  for (Index i = 0; const NodeId row : rows) {
    context.queue_copy(sample.slice(0, i++, 1), features.slice(0, row, 1));
  }
  return context.download(sample);
}

struct ColumnMoments {
  double size = 0;  ///< the root mean square of the values that are not 0
  double mean = 0;
  double deviation = 0;
  bool is_mostly_zero = true;

  ColumnMoments() = default;
  ColumnMoments(ConstMatrix rows, Index column) {
    const auto count = static_cast<double>(rows.rows);
    double filled = 0;
    for (Index row = 0; row < rows.rows; ++row) {
      const double value = rows.row(row)[column];
      filled += value != 0 ? 1 : 0;
      size += value * value;
      mean += value;
    }
    if (filled == 0) return;
    size = std::sqrt(size / filled);
    mean /= count;
    for (Index row = 0; row < rows.rows; ++row) {
      deviation += std::pow(rows.row(row)[column] - mean, 2);
    }
    deviation = std::sqrt(deviation / count);
    is_mostly_zero = 2 * filled <= count;
  }

  bool varies() const { return deviation > 1e-9 * size; }
  bool is_out_of_scale() const {
    return size > tolerance || size < 1 / tolerance ||
           (varies() && std::abs(mean) > tolerance * deviation);
  }
};

/// Whoever made an array chose its scale, unless its columns are of very different ones.
bool one_drowns_another(const std::vector<ColumnMoments>& columns) {
  const double largest = std::ranges::max(columns, {}, &ColumnMoments::size).size;
  return largest > tolerance && std::ranges::any_of(columns, [&](const ColumnMoments& column) {
           return column.size > 0 && largest > tolerance * column.size;
         });
}

FeatureScale fit_scale(const Tensor& sample, Scaling scaling, bool is_table) {
  std::vector<ColumnMoments> columns(sample.columns());
  parallel_for(sample.columns(), 16,
               [&, rows = sample.matrix()](Index c) { columns[c] = {rows, c}; });
  if (scaling == Scaling::automatic && !is_table && !one_drowns_another(columns)) {
    return {};
  }
  FeatureScale fitted{std::vector<float>(columns.size(), 0), std::vector<float>(columns.size(), 1)};
  for (std::size_t c = 0; c < columns.size(); ++c) {
    const ColumnMoments& column = columns[c];
    if (!(column.size > 0) || (scaling == Scaling::automatic && !column.is_out_of_scale())) {
      continue;
    }
    // Zeros stay zeros where they are the rule.
    const bool centres = !column.is_mostly_zero;
    const auto scale =
        static_cast<float>(centres && column.varies() ? column.deviation : column.size);
    if (!std::isnormal(scale)) continue;
    fitted.means[c] = centres ? static_cast<float>(column.mean) : 0;
    fitted.scales[c] = scale;
  }
  return fitted.scaled_columns() > 0 ? fitted : FeatureScale();
}

}  // namespace

Scaling parse_scaling(std::string_view name) {
  return parse_choice<Scaling>("--scale-features", name, scaling_names);
}

std::string_view name_of(Scaling scaling) {
  return name_of_choice(scaling, scaling_names);
}

Index FeatureScale::scaled_columns() const {
  Index count = 0;
  for (std::size_t c = 0; c < scales.size(); ++c) count += scales[c] != 1 || means[c] != 0 ? 1 : 0;
  return count;
}

FeatureScale fit_feature_scale(const Dataset& data, const Tensor& split, Scaling scaling) {
  const Features& features = features_of(data);
  if (scaling == Scaling::always && features.is_sparse()) {
    throw InputError("--scale-features yes is for dense features; leave it out");
  }
  if (scaling == Scaling::never || features.is_sparse() || features.columns() == 0) return {};
  return fit_scale(training_sample(features, split), scaling, data.schema.has_feature_table);
}

FeatureScale fit_edge_scale(const Dataset& data, const Tensor& split, Scaling scaling) {
  const Index rows = edge_features_of(data).rows();
  if (scaling == Scaling::never || rows == 0) return {};
  return fit_scale(training_sample(edge_features_of(data),
                                   split ? split : Tensor::of(std::vector(rows, Part::train))),
                   scaling, !data.schema.edge_features.empty());
}

Features scaled(const Features& given, const FeatureScale& scale,
                const std::vector<NodeId>& order) {
  // Another width than the model's is refused with both.
  if (scale.scales.empty() || std::ssize(scale.scales) != given.columns()) {
    return order.empty() ? given : given.take_columns(order);
  }
  const Tensor held = given.held();
  const Tensor result = Tensor::host(DType::float32, held.shape());
  const ConstMatrix from = held.matrix();
  const Matrix to = result.matrix();
  parallel_for(to.rows, rows_per_block(to.columns), [&](Index row) {
    for (Index c = 0; c < to.columns; ++c) {
      const Index own = order.empty() ? c : order[c];
      to.row(row)[c] = (from.row(row)[own] - scale.means[own]) / scale.scales[own];
    }
  });
  return given.with_held(result);
}

void scale_features(DatasetShard& shard, const FeatureScale& scale,
                    const std::vector<NodeId>& order) {
  const Features& own = features_of(shard);
  const bool must_download =
      !scale.scales.empty() && !own.is_sparse() && own.dense().device().is_gpu();
  shard.features = scaled(
      must_download ? Features(shard.graph.context().download(own.dense())) : own, scale, order);
}

void scale_edge_features(Dataset& data, const FeatureScale& scale) {
  if (data.edge_features) data.edge_features = scaled(*data.edge_features, scale);
}

}  // namespace vicinal
