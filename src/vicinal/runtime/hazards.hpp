// Which steps must wait for each other, by the memory that they read and write.
#pragma once

#include <vector>

#include "vicinal/core/tensor.hpp"

namespace vicinal {

class Footprint {
 public:
  void read(const Tensor& tensor) { add(reads_, tensor.storage()); }
  void write(const Storage& storage) { add(writes_, storage); }
  /// For what keeps buffers of its own.
  void occupy(const void* object);

  /// Whether one writes what the other touches.
  bool conflicts_with(const Footprint& other) const;

 private:
  struct Range {
    std::uintptr_t first;
    std::uintptr_t end;
  };

  static void add(std::vector<Range>& ranges, const Storage& storage);

  std::vector<Range> reads_;
  std::vector<Range> writes_;
};

/// For each step, the earlier ones that it conflicts with, but for those that others of them
/// already wait for.
std::vector<std::vector<Index>> dependencies(const std::vector<Footprint>& steps);

}  // namespace vicinal
