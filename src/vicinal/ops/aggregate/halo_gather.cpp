#include "vicinal/ops/aggregate/halo_gather.hpp"

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/ops/aggregate/cost_model.hpp"
#include "vicinal/ops/operands.hpp"

namespace vicinal {
namespace {

/// Processes on the CPU would copy their rows into a window, so they may as well pack them.
bool goes_by_messages(const Communicator& communicator, Strategy strategy) {
  if (communicator.window() == nullptr) return true;
  return communicator.topology().processes &&
         (strategy == Strategy::bulk || !communicator.context().on_gpu());
}

std::optional<Exchange> exchange_for(const ShareEdges& edges, const Tuning& tuning) {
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

Tuning choose_halo_exchange(std::string_view op, const ShareEdges& edges, Index width,
                            const Tuning& tuning) {
  validate(tuning);
  if (!edges.halo) return tuning;
  if (tuning.strategy == Strategy::direct) {
    throw InputError(fmt::format("--exchange direct cannot do {}; use pipelined or bulk", op));
  }
  ExchangeProblem problem = describe_exchange(edges, width);
  problem.one_sided = false;
  return choose_exchange(problem, tuning);
}

HaloGather::HaloGather(Context& context, const ShareEdges& edges, const Tuning& tuning, Omit omit)
    : context_(&context),
      own_columns_(edges.matrix.rows),
      overlaps_(tuning.strategy == Strategy::pipelined),
      omit_(omit),
      exchange_(exchange_for(edges, tuning)),
      plan_(context, edges.matrix, tuning, pass_ends(own_columns_, exchange_)) {}

Index HaloGather::window_bytes(RowSize size) const {
  return exchange_ ? exchange_->window_bytes(size.words()) : 0;
}

Index HaloGather::exchange_bytes(Index words) const {
  return exchange_ ? exchange_->workspace_bytes(words) : 0;
}

Index HaloGather::workspace_bytes(RowSize size) const {
  return plan_.workspace_bytes(size) + exchange_bytes(size.words());
}

void HaloGather::each_pass(ConstAnyMatrix mine, const Storage& workspace,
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

void HaloGather::run(const Gather& gather, const Storage& workspace) const {
  const Index width = gather.input.columns;
  validate(gather, plan_.rows(), own_columns_);
  const Index walking = plan_.workspace_bytes({width, gather.output.dtype});
  require_workspace("aggregate", *context_, workspace,
                    walking + exchange_bytes(gather.read_rows().words().columns));
  each_pass(gather.read_rows(), workspace.from(walking), [&](Index pass, ConstAnyMatrix rows) {
    Gather part = gather;
    part.input = rows;
    part.input.columns = width;
    if (omit_ != Omit::compute) plan_.run_pass(pass, part, workspace);
  });
}

}  // namespace vicinal
