// Hides transfers behind computation: piece by piece, each is used as soon as it has arrived.
#pragma once

#include <functional>
#include <vector>

#include "vicinal/core/context.hpp"

namespace vicinal {

class Pipeline {
 public:
  /// At most `slots` pieces are held at once: piece p may reuse the memory of piece p - slots.
  Pipeline(Context& context, Index slots);

  struct Stages {
    Index pieces;
    std::function<void(Index piece)> fetch;  ///< queued on the transfer lane
    Work meanwhile;                          ///< needs no piece; may be empty
    std::function<void(Index piece)> use;
  };

  /// Fetching starts after the work queued so far, and all is over before later work starts.
  void run(const Stages& stages) const;

 private:
  void fetch(const Stages& stages, Index first, Index end) const;

  Backend* backend_;
  Signal released_;
  std::vector<Signal> arrived_;
};

}  // namespace vicinal
