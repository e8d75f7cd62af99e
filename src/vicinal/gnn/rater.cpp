#include "vicinal/gnn/rater.hpp"

#include <algorithm>
#include <bit>

#include "vicinal/kernels/sort/sort.hpp"

namespace vicinal {
namespace {

using Figure = std::optional<double>;

constexpr Index keys_at_once = 1 << 22;
constexpr Index claim_counters = 1024;

Figure ratio(Index part, Index whole) {
  return whole == 0 ? Figure() : static_cast<double>(part) / static_cast<double>(whole);
}

/// Of those that exist.
Figure mean_of(Index count, const auto& figure_at) {
  double total = 0;
  double existing = 0;
  for (Index i = 0; i < count; ++i) {
    const Figure figure = figure_at(i);
    total += figure.value_or(0);
    existing += figure ? 1 : 0;
  }
  return existing == 0 ? Figure() : total / existing;
}

Index copies_for(Index classes) {
  return ceil_div(claim_counters, std::max<Index>(classes, 16));
}

template <class Record>
Record* records_in(const Tensor& sums) {
  return reinterpret_cast<Record*>(sums.data<Index>());
}

}  // namespace

Rater::Rater(Context& context, Metric metric, const Readout& readout, const Tensor& labels,
             const Tensor& split, Index columns)
    : context_(&context),
      metric_(metric),
      has_classes_(readout.task == Task::classes),
      positive_class_(readout.positive_class),
      labels_(context.to_device(labels)),
      split_(context.to_device(split)),
      columns_((is_ranking(metric) ? positive_class_.has_value() : !has_classes_) ? 1 : columns) {
  for (int part = 0; part < part_count; ++part) {
    sizes_.at(part) = count_part(split, static_cast<Part>(part));
  }
  const Index bytes = is_ranking(metric)
                          ? 4 * Index{sizeof(Areas)}
                          : copies_for(columns_) * part_count * Index{sizeof(Claims)};
  sums_ = context.zeros(DType::int64, {columns_ * bytes / Index{sizeof(Index)}});
  if (!is_ranking(metric)) return;
  const Index rows = std::max<Index>(split.size(), 1);
  const Index at_once = std::min(ceil_div(keys_at_once, rows), columns_);
  keys_ = context.empty(Layout::contiguous(DType::int64, {at_once, rows}));
  workspace_ = context.allocate(word_sort_workspace_bytes(context, keys_.size()));
}

Quality Rater::operator()(const Tensor& logits) const {
  context_->fill(sums_.storage(), std::byte{0});
  const Marked marked{logits.view(), has_classes_ ? labels_.data<std::int32_t>() : nullptr,
                      has_classes_ ? Matrix() : labels_.matrix(), split_.data<Part>()};
  return is_ranking(metric_) ? by_areas(marked) : by_claims(marked);
}

Quality Rater::by_claims(const Marked& marked) const {
  const Index copies = copies_for(columns_);
  run(*context_,
      MarkOp(CountClaims{split_.size(), marked, columns_, copies, records_in<Claims>(sums_)}));
  const Tensor sums = context_->download(sums_);
  return Quality::of([&](Part part) {
    const auto total = [&](Index first, Index end) {
      Claims all{};
      for (Index copy = 0; copy < copies; ++copy) {
        const Claims* own =
            records_in<Claims>(sums) + (copy * part_count + static_cast<int>(part)) * columns_;
        for (const Claims& one : std::span(own + first, own + end)) {
          all = {all.hits + one.hits, all.claims + one.claims, all.truths + one.truths};
        }
      }
      return all;
    };
    const auto f1 = [&](Index column) {
      const Claims own = total(column, column + 1);
      return ratio(2 * own.hits, own.claims + own.truths);
    };
    if (metric_ == Metric::f1) {
      return has_classes_ && positive_class_ ? f1(*positive_class_) : mean_of(columns_, f1);
    }
    const Claims all = total(0, columns_);
    const Index rows = sizes_.at(static_cast<int>(part));
    const Index cells = rows * marked.logits.columns;
    return has_classes_ ? ratio(all.hits, rows)
                        : ratio(cells - all.claims - all.truths + 2 * all.hits, cells);
  });
}

Quality Rater::by_areas(const Marked& marked) const {
  const Index rows = split_.size();
  auto* keys = reinterpret_cast<std::uint64_t*>(keys_.data<Index>());
  const Index units = (Index{1} << 62) >> std::bit_width(static_cast<std::uint64_t>(rows));
  for (Index first = 0; first < columns_; first += keys_.rows()) {
    const Index count = std::min(keys_.rows(), columns_ - first);
    const auto bits = static_cast<int>(RankKey::column_shift +
                                       std::bit_width(static_cast<std::uint64_t>(count - 1)));
    run(*context_,
        MarkOp(WriteRankKeys{rows, marked, positive_class_.value_or(first), count, keys}));
    run(*context_, WordSort{keys, count, rows, bits}, workspace_);
    run(*context_, MarkOp(SumAreas{count * rows, keys, static_cast<double>(units),
                                   records_in<Areas>(sums_) + 4 * first}));
  }
  const Tensor sums = context_->download(sums_);
  return Quality::of([&](Part part) {
    return mean_of(columns_, [&](Index column) -> Figure {
      const Areas& own = records_in<Areas>(sums)[4 * column + static_cast<int>(part)];
      if (own.nans > 0) return NAN;
      if (metric_ == Metric::roc_auc) {
        return ratio(own.half_wins, 2 * own.positives * own.negatives);
      }
      return own.negatives > 0 ? ratio(own.precisions, units * own.positives) : Figure();
    });
  });
}

}  // namespace vicinal
