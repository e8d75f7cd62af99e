// What a function's inputs and graphs stand for on one device. Programs that are bound to the same
// bindings share their constants and their loaded kernels.
#pragma once

#include <map>
#include <memory>

#include "vicinal/compile/placement.hpp"
#include "vicinal/kernels/matmul/constant_factor.hpp"
#include "vicinal/kernels/topology/topology.hpp"

namespace vicinal {

class LoadedRegions;
class RegionKernel;

class Bindings {
 public:
  explicit Bindings(SharedCommunicator communicator, std::shared_ptr<LoadedRegions> loaded = {});
  explicit Bindings(Context& context, std::shared_ptr<LoadedRegions> loaded = {})
      : Bindings(std::make_shared<Communicator>(context), std::move(loaded)) {}

  /// With nothing bound, but with these kernels.
  Bindings fresh() const;

  const SharedCommunicator& communicator() const { return communicator_; }
  Context& context() const { return communicator_->context(); }

  // These throw an InputError unless the sizes agree with the value's type and with each other.

  /// An input; or any value that a step gives, and that step is then left out.
  void bind(ir::Value value, const Tensor& tensor);
  void bind(ir::Value value, std::shared_ptr<const ConstantFactor> factor);
  void bind(ir::GraphRef graph, std::shared_ptr<const Topology> topology);
  /// An input whose rows are those of `whole` that its ids name. Only a step that `only_drops` can
  /// read it.
  void bind_rows(ir::Value value, const Tensor& whole) { wholes_[value.id()] = whole; }
  /// For rows that no input or graph counts.
  void set_count(const ir::Function& function, ir::Rows rows, Index count) {
    counts_.set(function, rows, count);
  }
  /// A program writes this output here, in place of its arena.
  void write_to(ir::Value output, const Tensor& tensor);
  /// Lets go of what it was bound or written to.
  void forget(ir::Value value);
  /// A new input for a matrix on the device. Without `rows`, their count is fixed.
  ir::Value input(ir::Function& function, const Tensor& matrix, std::optional<ir::Rows> rows = {},
                  ir::InputKind kind = ir::InputKind::variable);

  /// Dropout draws by an int64 on the device, and by each row's id.
  void set_step(const Tensor& step) { step_ = step; }
  void set_ids(ir::Rows rows, const Tensor& ids) { ids_[rows.symbol] = ids; }

  /// Each group's first row, and then the end.
  void set_groups(ir::Rows rows, std::vector<Index> starts) {
    groups_[rows.symbol] = std::move(starts);
  }
  const std::vector<Index>& groups(ir::Rows rows) const { return groups_.at(rows.symbol); }

  bool has(ir::Value value) const;
  /// Absent unless it was bound or is written to.
  Tensor tensor(ir::Value value) const;
  /// Absent unless it was bound to some of its rows.
  Tensor whole_of(ir::Value value) const;
  std::shared_ptr<const ConstantFactor> factor(ir::Value value) const;
  std::shared_ptr<const Topology> topology(ir::GraphRef graph);
  const ir::RowCounts& counts() const { return counts_; }
  const Tensor& step() const { return step_; }
  Tensor ids(ir::Rows rows) const;
  std::shared_ptr<const RegionKernel> kernel(const ir::Step& step) const;
  /// Has their kernels ready, which is quicker than one by one.
  void load(const std::vector<const ir::Program*>& programs) const;

 private:
  struct Kernels;

  Tensor checked(ir::Value value, Tensor tensor);

  SharedCommunicator communicator_;
  ir::RowCounts counts_;
  std::map<Index, Tensor> given_;
  std::map<Index, Tensor> written_;
  std::map<Index, Tensor> wholes_;
  std::map<Index, std::shared_ptr<const ConstantFactor>> factors_;
  std::map<int, std::shared_ptr<const Topology>> topologies_;
  std::map<int, Tensor> ids_;
  std::map<int, std::vector<Index>> groups_;
  Tensor step_;
  std::shared_ptr<Kernels> kernels_;  ///< which copies share
};

}  // namespace vicinal
