// Work that fills arrays whose lengths depend on the data, kept so that it can fill them again.
#pragma once

#include <deque>
#include <vector>

#include "vicinal/core/context.hpp"

namespace vicinal {

/// Without `room`, each array is as long as its list, and the host waits to hear each length. With
/// it, the arrays have those lengths, in the order in which they are asked for. Lists are then
/// padded, integers with -1 and floats with 0, and all the work replays as one CUDA graph.
class Recording {
 public:
  explicit Recording(Context& context, std::vector<Index> room = {});

  Context& context() const { return *context_; }

  /// Queues the work now, and in each replay. It must not allocate.
  void add(Work work);
  /// The same, of work for the host.
  void add_on_host(const Work& work);

  // These live as long as the recording.
  Tensor hold(const Tensor& tensor) { return held_.emplace_back(tensor); }
  Tensor empty(Layout layout) { return hold(context_->empty(std::move(layout))); }
  Tensor vector(DType dtype, Index size) { return empty(Layout::contiguous(dtype, {size})); }
  /// For `add_on_host`, and for copies to and from the device.
  Tensor on_host(const Layout& layout);
  /// Vectors, one after another.
  Tensor joined(const std::vector<Tensor>& parts);

  /// A host vector or matrix, on the device. Each replay is given another.
  Tensor upload(const Tensor& rows);
  /// The same, of what `make` gives for a list on the device. The host waits for that list in each
  /// replay, and so `make` may meet other ranks.
  Tensor through_host(const Tensor& list, std::function<Tensor(const Tensor&)> make);
  /// For the lists whose int64 lengths lie on the device. Work that fills one stops at its room.
  std::vector<Index> room_for(const Tensor& lengths);
  /// What those have given.
  const std::vector<Index>& room() const { return room_; }

  /// Queues all the work again. The last replay must have run.
  void replay(const std::vector<Tensor>& uploads);
  /// Of a replay that has run: whether no list was cut short.
  bool fits() const;

 private:
  struct Upload {
    Tensor staged;
    Index* length;
  };

  /// Work that replays as one CUDA graph, and what the host then waits to do.
  struct Stretch {
    std::vector<Work> works = {};
    Work captured = {};
    Work on_host = {};
  };

  Tensor upload(const Tensor& rows, const std::function<void(const Upload&)>& keep);
  /// Where the next lists' lengths go.
  Tensor next_lengths(Index count);
  static void stage(const Upload& upload, const Tensor& rows);

  Context* context_;
  std::vector<Index> room_;
  Tensor lengths_;  ///< absent unless the room was given
  Index asked_ = 0;
  std::vector<Upload> uploads_;
  std::vector<Stretch> stretches_;
  std::deque<Work> host_works_;
  std::vector<Tensor> held_;
};

/// Each byte of a value that pads a list.
inline std::byte padding_of(DType dtype) {
  return is_float(dtype) ? std::byte{0} : std::byte{0xff};
}

/// Room that lists like these, each of an exact recording, will seldom outgrow.
std::vector<Index> room_for_more(const std::vector<std::vector<Index>>& seen);

}  // namespace vicinal
