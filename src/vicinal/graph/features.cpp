#include "vicinal/graph/features.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal {
namespace {

template <class Predicate>
Index count_where(std::span<const float> values, const Predicate& predicate, Index enough) {
  std::atomic<Index> count = 0;
  parallel_blocks(std::ssize(values), 1 << 18, [&](Index begin, Index end) {
    if (count > enough) return;
    count += std::count_if(values.begin() + begin, values.begin() + end, predicate);
  });
  return count;
}

void scale_to_unit_sum(std::span<float> row) {
  const auto sum = static_cast<float>(std::accumulate(row.begin(), row.end(), 0.0));
  if (sum <= 1) return;
  for (float& value : row) value /= sum;
}

Csr normalize_sparse(Csr matrix) {
  const Csr original = matrix;
  const CsrView from = view_of(original);
  matrix.values = Tensor::host(DType::float32, {matrix.entries()});
  auto* values = matrix.values.data<float>();
  parallel_for(matrix.rows, 1024, [&](Index row) {
    for (Index e = from.offsets[row]; e < from.offsets[row + 1]; ++e) values[e] = from.value(e);
    scale_to_unit_sum({values + from.offsets[row], values + from.offsets[row + 1]});
  });
  return matrix;
}

Tensor normalize_dense(const Tensor& dense, float smallest) {
  Tensor scaled = Tensor::host(DType::float32, dense.shape());
  const ConstMatrix from = dense.matrix();
  const Matrix to = scaled.matrix();
  parallel_for(to.rows, rows_per_block(to.columns), [&](Index row) {
    for (Index c = 0; c < to.columns; ++c) to.row(row)[c] = from.row(row)[c] - smallest;
    scale_to_unit_sum({to.row(row), to.row(row) + to.columns});
  });
  return scaled;
}

}  // namespace

Features::Features(Tensor dense) : matrix_(std::move(dense)) {
  const Tensor& held = std::get<Tensor>(matrix_);
  if (held.rank() != 2 || held.dtype() != DType::float32 || !held.is_contiguous()) {
    throw InputError("dense features must be a contiguous float32 matrix");
  }
}

Features::Features(Csr sparse, Checks checks) : matrix_(std::move(sparse)) {
  validate(std::get<Csr>(matrix_), checks);
}

Features::Features(Tensor held, Holders holders, Tensor places) : Features(std::move(held)) {
  holders_ = std::move(holders);
  places_ = std::move(places);
}

Features::Features(Csr held, Holders holders)
    : matrix_(std::move(held)), holders_(std::move(holders)) {}

Features Features::of_ranges(Tensor held, const Holders& holders, Index rows) {
  if (!holders.are_several()) return Features(std::move(held));
  const ItemRange own = holders.part().of(rows);
  const Tensor places = Tensor::host(DType::int32, {rows});
  std::ranges::fill(places.span<NodeId>(), -1);
  std::iota(places.data<NodeId>() + own.first, places.data<NodeId>() + own.end, 0);
  return {std::move(held), holders, places};
}

Features Features::of_rows(const Tensor& rows) const {
  if (is_sparse()) return {take_rows(held_sparse(), rows), holders_};
  if (places_) return {held(), holders_, take_rows(places_, rows)};
  return Features(take_rows(held(), rows));
}

Index Features::rows() const {
  if (places_) return places_.size();
  return is_sparse() ? std::get<Csr>(matrix_).rows : held().rows();
}

Index Features::columns() const {
  return is_sparse() ? std::get<Csr>(matrix_).columns : held().columns();
}

Index Features::nonzeros(Index enough) const {
  if (is_sparse()) return sparse().entries();
  if (dense().device().is_gpu()) return dense().size();
  return count_where(dense().span<const float>(), [](float value) { return value != 0; }, enough);
}

float Features::smallest() const {
  const Tensor values = is_sparse() ? entry_values(sparse()) : dense();
  const auto stored = values.span<const float>();
  const float unstored = values.size() < rows() * columns() ? 0 : INFINITY;
  return std::accumulate(stored.begin(), stored.end(), unstored,
                         [](float a, float b) { return std::min(a, b); });
}

double Features::density() const {
  return static_cast<double>(nonzeros()) /
         static_cast<double>(std::max<Index>(rows() * columns(), 1));
}

Tensor Features::held() const {
  return is_sparse() ? to_dense(std::get<Csr>(matrix_)) : std::get<Tensor>(matrix_);
}

Tensor Features::dense() const {
  require_whole(holders_);
  return held();
}

Csr Features::held_sparse() const {
  if (is_sparse()) return std::get<Csr>(matrix_);
  Csr own = to_sparse(held());
  if (!places_) return own;
  // One more row, which is empty, stands for all those of the others.
  const auto offsets = own.offsets.span<const Index>();
  std::vector<Index> longer(offsets.begin(), offsets.end());
  longer.push_back(own.entries());
  own.offsets = Tensor::of(longer);
  std::vector<NodeId> taken(places_.data<NodeId>(), places_.data<NodeId>() + rows());
  std::ranges::replace(taken, -1, static_cast<NodeId>(own.rows++));
  return take_rows(own, Tensor::of(taken));
}

Csr Features::sparse() const {
  require_whole(holders_);
  return held_sparse();
}

Features Features::take_columns(const std::vector<NodeId>& taken) const {
  if (std::ranges::equal(taken, std::views::iota(Index{0}, columns()))) return *this;
  if (!is_sparse()) {
    const Tensor own = held();
    const ConstMatrix from = own.matrix();
    const Tensor result = Tensor::host(DType::float32, {from.rows, std::ssize(taken)});
    const Matrix to = result.matrix();
    parallel_for(to.rows, rows_per_block(to.columns), [&](Index row) {
      std::ranges::transform(taken, to.row(row),
                             [&](NodeId c) { return c < 0 ? 0 : from.row(row)[c]; });
    });
    return with_held(result);
  }
  // As rows of the transpose, which gains an empty one at its end.
  Csr by_column = held_sparse();
  ++by_column.columns;
  std::vector<NodeId> listed = taken;
  std::ranges::replace(listed, -1, static_cast<NodeId>(columns()));
  return {transpose(take_rows(transpose(by_column), Tensor::of(listed))), holders_};
}

Features Features::normalized(float least) const {
  if (is_sparse() && least == 0) return Features(normalize_sparse(sparse()));
  return Features(normalize_dense(dense(), least));
}

std::string NotFinite::complaint(Index node, Level level) const {
  return fmt::format("feature {} of {} {} is {}; replace it with a finite number", column,
                     noun_of(level), node, std::isnan(value) ? "NaN" : "infinite");
}

std::optional<NotFinite> find_not_finite(const Tensor& dense) {
  const auto values = dense.span<const float>();
  const auto not_finite = [](float value) { return !std::isfinite(value); };
  if (count_where(values, not_finite, 0) == 0) return std::nullopt;
  const Index at = std::ranges::find_if(values, not_finite) - values.begin();
  return NotFinite{at / dense.columns(), at % dense.columns(), values[at]};
}

}  // namespace vicinal
