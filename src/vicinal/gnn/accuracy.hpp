#pragma once

#include <optional>
#include <span>

#include "vicinal/graph/labels.hpp"

namespace vicinal {

/// The share of nodes classed correctly in each part of a split; none for a part without nodes.
struct Accuracy {
  std::optional<double> train;
  std::optional<double> valid;
  std::optional<double> test;

  /// From counts for each Part.
  static Accuracy of(std::span<const Index> correct, std::span<const Index> nodes) {
    const auto share = [&](Part part) -> std::optional<double> {
      const auto i = static_cast<std::size_t>(part);
      if (nodes[i] == 0) return std::nullopt;
      return static_cast<double>(correct[i]) / static_cast<double>(nodes[i]);
    };
    return {share(Part::train), share(Part::valid), share(Part::test)};
  }
};

}  // namespace vicinal
