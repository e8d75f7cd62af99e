#include "vicinal/ops/aggregate/halo_gather.hpp"

#include "vicinal/ops/operands.hpp"

namespace vicinal {
namespace {

/// Processes on the CPU would copy their rows into a window, so they may as well pack them.
bool goes_by_messages(const Communicator& communicator, Strategy strategy) {
  if (communicator.window() == nullptr) return true;
  return communicator.topology().processes &&
         (strategy == Strategy::bulk || !communicator.context().on_gpu());
}

std::vector<Index> pass_ends(Index own_rows, const Exchange& exchange) {
  std::vector<Index> ends{own_rows};
  for (const Index end : exchange.piece_ends()) ends.push_back(own_rows + end);
  return ends;
}

}  // namespace

HaloGather::HaloGather(const ShareEdges& edges, const Tuning& tuning, Omit omit)
    : context_(&edges.halo->communicator().context()),
      overlaps_(tuning.strategy == Strategy::pipelined),
      omit_(omit),
      exchange_(edges.halo,
                {tuning.pieces, goes_by_messages(edges.halo->communicator(), tuning.strategy)}),
      plan_(*context_, edges.matrix, tuning, pass_ends(edges.matrix.rows, exchange_)) {}

Index HaloGather::workspace_bytes(Index width, Index extent) const {
  return plan_.workspace_bytes(width) + exchange_.workspace_bytes(extent);
}

void HaloGather::run(const Gather& gather, const Storage& workspace) const {
  const Index width = gather.input.columns;
  validate(gather, plan_.rows(), plan_.rows());
  require_workspace("aggregate", *context_, workspace, workspace_bytes(width, gather.extent()));
  const auto pass = [&](Index number, ConstMatrix rows) {
    Gather part = gather;
    part.input = rows;
    part.input.columns = width;
    if (omit_ != Omit::compute) plan_.run_pass(number, part, workspace);
  };
  Exchange::Consumer consumer{.moves_rows = omit_ != Omit::transfer};
  if (overlaps_) consumer.meanwhile = [&] { pass(0, gather.input); };
  consumer.use = [&](Index piece, ConstMatrix rows) {
    if (!overlaps_) pass(0, gather.input);
    pass(piece + 1, rows);
  };
  exchange_.run(gather.read_rows(), workspace.from(plan_.workspace_bytes(width)), consumer);
}

}  // namespace vicinal
