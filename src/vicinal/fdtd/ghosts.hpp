// Fills a slab's ghost planes from its neighbours, while it works on its interior.
#pragma once

#include <vector>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/core/pipeline.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/fdtd/layout.hpp"

namespace vicinal::fdtd {

class GhostExchange {
 public:
  /// All ranks make one together.
  GhostExchange(Communicator& communicator, const SlabLayout& layout, Index pack_bytes);

  bool has_neighbours() const { return !sides_.empty(); }

  /// `interior` must leave alone the ghosts, and as many planes next to them. `edges` follows once
  /// the ghosts are here, and the neighbours have their own.
  void run(std::byte* state, const Work& interior, const Work& edges) const;

 private:
  /// In bytes from the start of a state.
  struct Run {
    Index start;
    Index bytes;
  };

  struct Side {
    int peer;
    Run ghosts;
    Run edge;
    Index peer_edge;
  };

  void read_peers(std::byte* state, const Work& interior, const Work& edges) const;
  void trade_planes(std::byte* state, const Work& interior, const Work& edges) const;
  SpanLabel label() const;

  Communicator* communicator_;
  Pipeline pipeline_;
  std::vector<Side> sides_;
};

}  // namespace vicinal::fdtd
