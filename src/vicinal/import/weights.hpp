#pragma once

#include <map>
#include <memory>

#include "vicinal/core/context.hpp"

namespace vicinal::imported {

/// A model's constants on its device. They are known by their bytes, so that all plans and streams
/// share even those that each has folded for itself. One thread at a time may use it.
class SharedWeights {
 public:
  /// As a vector, which lives as long as some plan holds it.
  Tensor on_device(Context& context, const Tensor& constant);
  /// Of all that are alive.
  Index bytes() const;

 private:
  std::map<std::pair<Index, std::size_t>, std::weak_ptr<std::byte>> copies_;  ///< by size and hash
};

}  // namespace vicinal::imported
