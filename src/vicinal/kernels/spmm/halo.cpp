#include "vicinal/kernels/spmm/halo.hpp"

#include "vicinal/kernels/operands.hpp"

namespace vicinal {
namespace {

/// Processes on the CPU would copy their rows into a window, so they may as well pack them.
bool goes_by_messages(const Communicator& communicator, Strategy strategy) {
  if (communicator.window() == nullptr) return true;
  return communicator.layout().processes &&
         (strategy == Strategy::bulk || !communicator.context().on_gpu());
}

std::optional<Exchange> exchange_for(const ShardEdges& edges, const Tuning& tuning) {
  if (!edges.halo) return std::nullopt;
  return Exchange(edges.halo,
                  {tuning.pieces, goes_by_messages(edges.halo->communicator(), tuning.strategy)});
}

std::vector<Index> pass_ends(Index own_rows, const std::optional<Exchange>& exchange) {
  std::vector<Index> ends{own_rows};
  if (!exchange) return ends;
  for (const Index end : exchange->piece_ends()) ends.push_back(own_rows + end);
  return ends;
}

}  // namespace

HaloSpmm::HaloSpmm(Context& context, const ShardEdges& edges, const Tuning& tuning, Omit omit)
    : context_(&context),
      own_columns_(edges.halo ? edges.halo->own_rows() : edges.matrix.columns),
      overlaps_(tuning.strategy == Strategy::pipelined),
      omit_(omit),
      exchange_(exchange_for(edges, tuning)),
      plan_(context, edges.matrix, tuning, pass_ends(own_columns_, exchange_)) {}

Index HaloSpmm::window_bytes(RowSize size) const {
  return exchange_ ? exchange_->window_bytes(size.words()) : 0;
}

Index HaloSpmm::exchange_bytes(Index words) const {
  return exchange_ ? exchange_->workspace_bytes(words) : 0;
}

Index HaloSpmm::workspace_bytes(RowSize size) const {
  return plan_.workspace_bytes(size) + exchange_bytes(size.words());
}

void HaloSpmm::each_pass(ConstAnyMatrix mine, const Storage& workspace,
                         const std::function<void(Index, ConstAnyMatrix)>& pass) const {
  if (!exchange_) return pass(0, mine);
  Exchange::Consumer consumer{.moves_rows = omit_ != Omit::transfer};
  if (overlaps_) consumer.meanwhile = [&] { pass(0, mine); };
  consumer.use = [&](Index piece, ConstMatrix words) {
    if (!overlaps_) pass(0, mine);
    pass(piece + 1, ConstAnyMatrix::in_words(words, mine.columns, mine.dtype));
  };
  exchange_->run(exchanged_words(mine), workspace, consumer);
}

void HaloSpmm::run(const Spmm& spmm, const Storage& workspace) const {
  const Index width = spmm.input.columns;
  validate(spmm, plan_.rows(), own_columns_);
  const Index of_passes = plan_.workspace_bytes({width, spmm.output.dtype});
  require_workspace("aggregate", *context_, workspace,
                    of_passes + exchange_bytes(spmm.input.words().columns));
  each_pass(spmm.input, workspace.from(of_passes), [&](Index pass, ConstAnyMatrix rows) {
    Spmm part = spmm;
    part.input = rows;
    if (omit_ != Omit::compute) plan_.run_pass(pass, part, workspace);
  });
}

}  // namespace vicinal
