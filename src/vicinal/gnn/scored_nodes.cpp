#include "vicinal/gnn/scored_nodes.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "vicinal/graph/rows.hpp"
#include "vicinal/ops/aggregate/sparse_product.hpp"
#include "vicinal/program/operations.hpp"

namespace vicinal {

ScoredNodes::ScoredNodes(const DatasetShare& data, DType dtype) : graph_(data.graph) {
  if (!data.split || data.split.size() != graph_.nodes()) return;  // which the objective refuses
  const auto split = data.split.span<const Part>();
  const Index in_split = std::ssize(split) - std::ranges::count(split, Part::none);
  if (!scores_split_alone(graph_.communicator().sum(in_split), graph_.all_nodes())) return;
  std::vector<NodeId> rows;
  for (NodeId row = 0; row < std::ssize(split); ++row) {
    if (split[row] != Part::none) rows.push_back(row);
  }
  std::vector<Index> offsets(rows.size() + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  rows_ = Tensor::of(rows);
  const Csr ones{in_split, graph_.nodes(), Tensor::of(offsets), rows_, {}};
  picker_ = std::make_shared<const SparseMatrix>(graph_.context(), ones, dtype);
}

double ScoredNodes::share() const {
  if (!picker_ || graph_.nodes() == 0) return 1;
  return static_cast<double>(picker_->rows()) / static_cast<double>(graph_.nodes());
}

Tensor ScoredNodes::pick(const Tensor& rows) const {
  return picker_ ? take_rows(rows, rows_) : rows;
}

Value ScoredNodes::pick(Value rows) const {
  return picker_ ? pick_rows(rows.graph().input(picker_), rows) : rows;
}

Tensor ScoredNodes::collect(const Tensor& picked) const {
  Communicator& communicator = graph_.communicator();
  if (!picker_ || communicator.size() == 1) return graph_.collect(picked);
  return stack_rows(communicator, picked);
}

}  // namespace vicinal
