#pragma once

#include <vector>

#include "vicinal/kernels/spmm/plan.hpp"

namespace vicinal {

/// A sparse matrix's pattern and a Schedule of it, already on the device.
struct ScheduledMatrix {
  Index rows;
  Index columns;
  Tensor indices;
  Tuning tuning;  ///< that the schedule was made by
  Tensor chunks;
  Tensor split_rows;
  Index slots = 0;
};

/// What a plan takes where the caller leaves the choice. `names_few` says that most entries name
/// rows that stay in L2.
Tuning default_tuning(const Context& context, Index rows, Index entries, bool names_few = false);
Tuning with_defaults(Tuning tuning, const Tuning& defaults);

/// A sparse matrix's pattern on the device, with all that is decided once about traversing it.
class LocalSpmm final : public SpmmPlan {
 public:
  LocalSpmm(Context& context, const Csr& matrix, Tuning tuning = {});
  LocalSpmm(Context& context, const ScheduledMatrix& matrix);
  /// Takes the columns in passes, which end at `pass_ends`, each from an input of its own. The
  /// first pass is over the rows' own nodes. Each row must be sorted by column.
  LocalSpmm(Context& context, const Csr& matrix, Tuning tuning,
            const std::vector<Index>& pass_ends);

  Index rows() const { return rows_; }
  Index columns() const { return passes_.back().columns.end; }
  Index entries() const { return indices_.size(); }
  const Tensor& indices() const override { return indices_; }

  Tuning tuning(Index width) const override { return tuning_of(passes_.front(), {width}); }
  Index workspace_bytes(RowSize size) const override {
    return traversal_bytes(size.width, is_16_bit(size.dtype));
  }
  void run(const Spmm& spmm, const Storage& workspace) const override {
    run_pass(0, spmm, workspace);
  }
  /// The passes must run in order, on one output. It is whole after the last.
  void run_pass(Index pass, Spmm spmm, const Storage& workspace) const;

  // For kernels other than Spmm's, which keep `width` floats for each row.

  /// With room for a carry, if it is wanted and there are several passes.
  Index traversal_bytes(Index width, bool carries) const;
  Traversal traversal(Index pass, const Storage& workspace, Index width) const;
  /// Entries keep their columns, so a pass's input is addressed as if those before were there.
  ConstAnyMatrix addressed(Index pass, ConstAnyMatrix input) const {
    return input ? rows_of(input, -passes_.at(pass).columns.first, input.rows) : input;
  }

 private:
  struct Pass {
    ColumnRange columns;
    Tuning tuning;
    Tensor chunks;
    Tensor split_rows;
  };

  Tuning tuning_of(const Pass& pass, RowSize size) const;

  Context* context_;
  Index rows_;
  Tensor indices_;
  bool names_few_rows_ = false;
  std::vector<Pass> passes_;
  Index slots_ = 0;
};

/// The order in which to visit the rows, from their entries among the first `matrix.rows` columns.
/// Empty if they are best visited as they are. `device_indices` are those of the matrix.
std::vector<NodeId> choose_order(Context& context, const Csr& matrix, const Tensor& device_indices,
                                 VisitOrder wanted);

namespace cpu {
void run(Context& context, const Spmm& spmm, const Traversal& traversal, const Tuning& tuning);
}  // namespace cpu

namespace cuda {
void run(Context& context, const Spmm& spmm, const Traversal& traversal, const Tuning& tuning);
/// The last step of a traversal.
void finish_split_rows(Context& context, const Spmm& spmm, const Traversal& traversal);
}  // namespace cuda

}  // namespace vicinal
