#include "vicinal/core/pipeline.hpp"

#include <algorithm>

namespace vicinal {

Pipeline::Pipeline(Context& context, Index slots)
    : backend_(&context.backend()), released_(backend_->make_signal()), arrived_(slots) {
  for (Signal& signal : arrived_) signal = backend_->make_signal();
}

void Pipeline::fetch(const Stages& stages, Index first, Index end) const {
  if (first >= stages.pieces) return;
  backend_->raise(released_);
  const OnTransferStream stream(*backend_);
  backend_->await(released_);
  for (Index piece = first; piece < std::min(end, stages.pieces); ++piece) {
    stages.fetch(piece);
    backend_->raise(arrived_[piece % std::ssize(arrived_)]);
  }
}

void Pipeline::run(const Stages& stages) const {
  const Index slots = std::ssize(arrived_);
  fetch(stages, 0, slots);
  if (stages.meanwhile) stages.meanwhile();
  for (Index piece = 0; piece < stages.pieces; ++piece) {
    backend_->await(arrived_[piece % slots]);
    stages.use(piece);
    fetch(stages, piece + slots, piece + slots + 1);
  }
}

}  // namespace vicinal
