// What carries out a Spmm over one rank's rows, wherever the rows that they name lie.
#pragma once

#include <cstdint>

#include "vicinal/core/context.hpp"
#include "vicinal/kernels/spmm/spmm.hpp"
#include "vicinal/kernels/tuning.hpp"

namespace vicinal {

/// Leaves a part out, to time the other alone. The result is then meaningless.
enum class Omit : std::uint8_t { nothing, transfer, compute };

/// What the memory that a Spmm needs depends on.
struct RowSize {
  Index width;
  DType dtype = DType::float32;

  /// Of a row as it travels between ranks.
  Index words() const { return words_for(width, dtype); }
};

class SpmmPlan {
 public:
  SpmmPlan() = default;
  SpmmPlan(const SpmmPlan&) = delete;
  SpmmPlan& operator=(const SpmmPlan&) = delete;
  virtual ~SpmmPlan() = default;

  /// Every choice made, for an input of this width.
  virtual Tuning tuning(Index width) const = 0;
  /// The columns of its entries, on the device.
  virtual const Tensor& indices() const = 0;
  /// A Spmm's weights, from a factor for each of those. All ranks call it together.
  virtual Tensor as_weights(Tensor of_entries) const { return of_entries; }
  /// That come from other ranks in one run.
  virtual Index rows_moved() const { return 0; }
  /// What the transport allocates, at the first run, beside the workspace.
  virtual Index window_bytes(RowSize /*size*/) const { return 0; }
  virtual Index workspace_bytes(RowSize size) const = 0;
  virtual void run(const Spmm& spmm, const Storage& workspace) const = 0;
};

/// Throws an InputError unless the operands fit a matrix of these sizes.
void validate(const Spmm& spmm, Index rows, Index columns);

}  // namespace vicinal
