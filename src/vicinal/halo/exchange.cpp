#include "vicinal/halo/exchange.hpp"

#include <utility>

#include "vicinal/comm/fetch.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal {
namespace {

Message message_of_rows(int peer, Matrix rows) {
  return message_of(peer, std::span(rows.data, rows.rows * rows.stride));
}

}  // namespace

SpanLabel exchange_label(Link link, Index rows, Index words) {
  const Index bytes = rows * words * Index{sizeof(float)};
  return {.name = "exchange",
          .cost = {.bytes = link == Link::memory ? 2 * bytes : bytes,
                   .host_bytes = link == Link::host ? bytes : 0,
                   .peer_bytes = link == Link::peer ? bytes : 0},
          .kind = SpanKind::exchange};
}

void require_exchangeable(const Context& context, ConstMatrix rows) {
  if (!context.on_gpu() || rows.aligned) return;
  throw InputError("rows that other GPUs read must start on 16 bytes; use Layout::padded");
}

ConstMatrix exchanged_words(ConstAnyMatrix rows) {
  if (!is_16_bit(rows.dtype) || rows.aligned) return rows.words();
  throw InputError("16-bit rows that other ranks read must start on 16 bytes; use Layout::padded");
}

Exchange::Exchange(std::shared_ptr<const HaloPlan> halo, ExchangeOptions options)
    : halo_(std::move(halo)),
      by_messages_(options.by_messages),
      pipeline_(halo_->communicator().context(), options.pieces) {
  std::vector<RemoteRow> sent;
  for (Index piece = 0; piece < options.pieces; ++piece) {
    pieces_.push_back(halo_->piece(piece, options.pieces));
    if (!by_messages_) continue;
    for (const RowRun& run : pieces_.back().sends) {
      for (const NodeId row : std::span(halo_->wanted_by(run.peer)).subspan(run.first, run.count)) {
        sent.push_back({.owner = 0, .row = row});
      }
    }
  }
  sent_rows_ = std::ssize(sent);
  list_ = halo_->communicator().context().to_device(
      Tensor::of_records(by_messages_ ? sent : halo_->needed()));
}

std::vector<Index> Exchange::piece_ends() const {
  std::vector<Index> ends;
  ends.reserve(pieces_.size());
  for (const HaloPlan::Piece& piece : pieces_) ends.push_back(piece.first + piece.count);
  return ends;
}

const Getters* Exchange::getters() const {
  return by_messages_ ? nullptr : halo_->communicator().window()->getters();
}

Index Exchange::workspace_bytes(Index width) const {
  return scratch_bytes(halo_->rows() + sent_rows_, width);
}

WindowSize Exchange::window_size(Index width) const {
  return {halo_->most_own_rows(),
          getters() == nullptr ? 0 : scratch_bytes(halo_->most_rows(), width)};
}

Index Exchange::window_bytes(Index width) const {
  return by_messages_ ? 0 : halo_->communicator().window()->bytes_for(width, window_size(width));
}

void Exchange::run(ConstMatrix mine, const Storage& workspace, const Consumer& consumer) const {
  require_exchangeable(halo_->communicator().context(), mine);
  if (by_messages_) return trade_messages(mine, workspace, consumer);
  read_through_window(mine, workspace, consumer);
}

void Exchange::read_through_window(ConstMatrix mine, const Storage& workspace,
                                   const Consumer& consumer) const {
  Communicator& communicator = halo_->communicator();
  WindowSize size = window_size(mine.columns);
  if (communicator.window()->holds(workspace.data.get())) size.landing_bytes = 0;
  const PeerRows peers = communicator.window()->open(mine, size);
  Matrix halo = scratch_matrix(workspace, halo_->rows(), mine.columns);
  if (peers.landing != nullptr) halo.data = peers.landing;
  const auto piece_rows = [&](Index p) {
    return rows_of(halo, pieces_[p].first, pieces_[p].count);
  };

  const auto fetch = [&](Index p) {
    if (!consumer.moves_rows || pieces_[p].count == 0) return;
    const Span span(communicator.context(),
                    exchange_label(communicator.layout().link, pieces_[p].count, mine.columns));
    const RowFetch op{list_.records<RemoteRow>().data() + pieces_[p].first, peers, piece_rows(p),
                      communicator.layout().link};
    communicator.window()->fetch(communicator.context(), op);
  };
  pipeline_.run({std::ssize(pieces_), fetch, consumer.meanwhile,
                 [&](Index p) { consumer.use(p, piece_rows(p)); }});
  communicator.window()->close();
}

void Exchange::trade_messages(ConstMatrix mine, const Storage& workspace,
                              const Consumer& consumer) const {
  Communicator& communicator = halo_->communicator();
  const Matrix halo = scratch_matrix(workspace, halo_->rows(), mine.columns);
  const Matrix packed = rows_of(halo, halo.rows, sent_rows_);
  std::vector<Work> arrivals(pieces_.size(), [] {});
  Index sent = 0;

  const auto send = [&](Index p) {
    if (!consumer.moves_rows) return;
    const Span span(communicator.context(),
                    exchange_label(communicator.layout().link, pieces_[p].count, mine.columns));
    Messages messages;
    const Index first = sent;
    for (const RowRun& run : pieces_[p].sends) {
      messages.sends.push_back(message_of_rows(run.peer, rows_of(packed, sent, run.count)));
      sent += run.count;
    }
    for (const RowRun& run : pieces_[p].receives) {
      messages.receives.push_back(message_of_rows(run.peer, rows_of(halo, run.first, run.count)));
    }
    vicinal::run(communicator.context(), RowFetch{list_.records<RemoteRow>().data() + first,
                                                  {{mine.data}, mine.stride},
                                                  rows_of(packed, first, sent - first),
                                                  Link::memory});
    arrivals[p] = communicator.post(messages);
  };
  const auto use = [&](Index p) {
    {
      const Span span(communicator.context(),
                      {.name = "exchange's arrival", .kind = SpanKind::exchange});
      arrivals[p]();
    }
    consumer.use(p, rows_of(halo, pieces_[p].first, pieces_[p].count));
  };
  pipeline_.run({std::ssize(pieces_), send, consumer.meanwhile, use});
  communicator.settle();
}

}  // namespace vicinal
