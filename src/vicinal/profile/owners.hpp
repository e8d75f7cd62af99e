#pragma once

#include <map>
#include <vector>

#include "vicinal/profile/log.hpp"

namespace vicinal::profiling {

/// Says whose each piece of a GPU's work is, by the thread that launched it and the time.
class Owners {
 public:
  explicit Owners(const Log& log);

  /// The innermost op or exchange, or `no_span`.
  Index span_of(const GpuWork& work) const;
  int rank_of(ThreadId thread) const;
  /// A region takes in threads that are in none of their own, such as PyTorch's for gradients.
  bool is_in(const GpuWork& work, const LoggedSpan& region) const;

 private:
  Index innermost(const GpuWork& work, bool of_regions) const;

  const Log* log_;
  std::map<ThreadId, std::vector<Index>> spans_;
};

}  // namespace vicinal::profiling
