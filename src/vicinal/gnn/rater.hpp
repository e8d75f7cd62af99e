#pragma once

#include "vicinal/gnn/metrics.hpp"
#include "vicinal/kernels/metrics/marks.hpp"

namespace vicinal {

/// Rates logits where they lie, by accuracy, F1 or an area under a curve. All its memory is taken
/// when it is made.
class Rater {
 public:
  Rater(Context& context, Metric metric, const Readout& readout, const Tensor& labels,
        const Tensor& split, Index columns);

  Metric metric() const { return metric_; }
  Quality operator()(const Tensor& logits) const;

 private:
  Quality by_claims(const Marked& marked) const;
  Quality by_areas(const Marked& marked) const;

  Context* context_;
  Metric metric_;
  bool has_classes_;
  std::optional<Index> positive_class_;
  Tensor labels_;
  Tensor split_;
  std::array<Index, part_count> sizes_{};
  Index columns_;  ///< that have sums of their own
  Tensor sums_;
  Tensor keys_;  ///< of the columns that are sorted at once
  Storage workspace_;
};

}  // namespace vicinal
