#include "vicinal/fdtd/ghosts.hpp"

#include "vicinal/halo/exchange.hpp"

namespace vicinal::fdtd {

GhostExchange::GhostExchange(Communicator& communicator, const SlabLayout& layout, Index pack_bytes)
    : communicator_(&communicator), pipeline_(communicator.context(), 1) {
  const auto run_from = [&](int plane) {
    const Index start = layout.plane_starts()[plane];
    return Run{start * pack_bytes,
               (layout.plane_starts()[plane + layout.ghosts()] - start) * pack_bytes};
  };
  const std::array ghosts{run_from(0), run_from(layout.end())};
  const std::vector edges{run_from(layout.begin()), run_from(layout.end() - layout.ghosts())};
  const std::vector<Run> all_edges = communicator.all_gather(edges);
  const int ranks = communicator.size();
  for (int side = 0; side < 2; ++side) {
    const int next = communicator.rank() + 2 * side - 1;
    if ((next < 0 || next == ranks) && !layout.axis(0).periodic) continue;
    const int peer = (next + ranks) % ranks;
    sides_.push_back({peer, ghosts[side], edges[side], all_edges[2 * peer + 1 - side].start});
  }
}

SpanLabel GhostExchange::label() const {
  Index bytes = 0;
  for (const Side& side : sides_) bytes += side.ghosts.bytes;
  return exchange_label(communicator_->layout().link, bytes / 4, 1);
}

void GhostExchange::run(std::byte* state, const Work& interior, const Work& edges) const {
  // Other windows would first copy the whole state to where it can be read.
  const bool shares_memory =
      !communicator_->layout().processes && communicator_->window() != nullptr;
  if (shares_memory || communicator_->size() == 1) return read_peers(state, interior, edges);
  trade_planes(state, interior, edges);
}

void GhostExchange::read_peers(std::byte* state, const Work& interior, const Work& edges) const {
  Context& context = communicator_->context();
  Window* window = communicator_->size() > 1 ? communicator_->window() : nullptr;
  const auto* mine = reinterpret_cast<const float*>(state);
  const PeerRows peers = window != nullptr ? window->open({mine, 0, 0, 0}, {}) : PeerRows{{mine}};
  const auto fetch = [&](Index /*piece*/) {
    const Span span(context, label());
    for (const auto& [peer, ghosts, edge, peer_edge] : sides_) {
      const auto* from = reinterpret_cast<const std::byte*>(peers.bases.at(peer)) + peer_edge;
      context.backend().copy({state + ghosts.start, 0, from, 0, 1, ghosts.bytes});
    }
  };
  pipeline_.run({1, fetch, interior, [&](Index /*piece*/) {
                   if (window != nullptr) window->close();
                   edges();
                 }});
}

void GhostExchange::trade_planes(std::byte* state, const Work& interior, const Work& edges) const {
  // Two ranks in a ring are each other's neighbour twice, and parcels are matched in order.
  Messages messages;
  for (const Side& side : sides_) {
    messages.sends.push_back({side.peer, state + side.edge.start, side.edge.bytes});
    messages.receives.insert(messages.receives.begin(),
                             {side.peer, state + side.ghosts.start, side.ghosts.bytes});
  }
  Work arrive;
  const auto send = [&](Index /*piece*/) {
    const Span span(communicator_->context(), label());
    arrive = communicator_->post(messages);
  };
  pipeline_.run({1, send, interior, [&](Index /*piece*/) {
                   arrive();
                   edges();
                 }});
  communicator_->settle();
}

}  // namespace vicinal::fdtd
