// The driver copies pageable memory on one thread, at a quarter of the link's speed.
#pragma once

#include <array>

#include "vicinal/core/context.hpp"

namespace vicinal {

/// For arrays that come and go with each call. All threads move a large one through a pinned tile,
/// while another tile crosses the link.
class Staging {
 public:
  explicit Staging(Context& context) : context_(&context) {}

  /// As `Context::queue_copy`, but it may wait for the stream, and so cannot be recorded.
  void queue_copy(const Tensor& to, const Tensor& from);

 private:
  bool pays(const Tensor& to, const Tensor& from) const;
  void upload(std::byte* to, const std::byte* from, Index bytes);
  void download(std::byte* to, const std::byte* from, Index bytes);
  void cross_link(std::byte* to, const std::byte* from, Index bytes);

  Context* context_;
  std::array<std::shared_ptr<std::byte>, 2> tiles_;  ///< kept, since pinning is slow
};

}  // namespace vicinal
