#pragma once

#include <cstdint>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "vicinal/comm/transport.hpp"

namespace vicinal {

/// What lies between the ranks' memories, at its slowest.
enum class Link : std::uint8_t {
  memory,  ///< nothing: they share a processor or a GPU
  peer,    ///< NVLink or PCIe between GPUs
  host,    ///< PCIe to host memory
  network,
};

struct JobLayout {
  std::string transport = "none";
  Link link = Link::memory;
  bool processes = false;  ///< or else threads
  int sharers = 1;         ///< the most ranks on one device
  double bandwidth = 0;    ///< of the link, in bytes a second; 0 for its nominal one
  std::vector<std::string> passed_over =
      {};  ///< a sentence for each better transport that failed its trial
};

/// One rank's view of its job. All ranks must make the same calls in the same order.
class Communicator {
 public:
  /// The only rank of its job.
  explicit Communicator(Context& context);
  Communicator(Context& context, std::shared_ptr<HostTransport> transport);

  int rank() const { return transport_->rank(); }
  int size() const { return transport_->size(); }
  Context& context() const { return *context_; }
  const JobLayout& layout() const { return layout_; }
  /// Null where nothing one-sided exists.
  Window* window() const { return window_.get(); }

  void set_layout(JobLayout layout) { layout_ = std::move(layout); }
  void attach(std::unique_ptr<Window> window) { window_ = std::move(window); }
  void attach(std::unique_ptr<Channel> channel) { channel_ = std::move(channel); }
  void detach();

  // In host memory, and complete on return.

  void barrier();
  /// Throws an InputError that names `what` unless every process holds the same bytes as rank 0.
  void require_same(std::string_view what, std::string_view bytes);
  /// The same for a contiguous host tensor, or an absent one.
  void require_same(std::string_view what, const Tensor& tensor);
  /// On rank 0 every rank's bytes, however many each has; elsewhere nothing.
  std::vector<std::string> gather(std::string_view mine);
  void deliver(const Messages& messages);

  /// Every rank's values, of which each has as many, one rank after another.
  template <class T>
  std::vector<T> all_gather(const std::vector<T>& mine) {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> all(mine.size() * size());
    Messages messages;
    for (int peer = 0; peer < size(); ++peer) {
      messages.sends.push_back(message_of(peer, std::span(mine)));
      messages.receives.push_back(
          message_of(peer, std::span(all).subspan(peer * mine.size(), mine.size())));
    }
    deliver(messages);
    return all;
  }

  /// What each rank had for this one, by rank. The lists may have any lengths.
  template <class T>
  std::vector<std::vector<T>> all_to_all(const std::vector<std::span<const T>>& for_each) {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<std::size_t> own;
    own.reserve(for_each.size());
    for (const std::span<const T> list : for_each) own.push_back(list.size());
    const std::vector<std::size_t> lengths = all_gather(own);
    std::vector<std::vector<T>> received(size());
    Messages messages;
    for (int peer = 0; peer < size(); ++peer) {
      received[peer].resize(lengths[peer * size() + rank()]);
      messages.sends.push_back(message_of(peer, for_each[peer]));
      messages.receives.push_back(message_of(peer, std::span(received[peer])));
    }
    deliver(messages);
    return received;
  }

  /// As `all_gather`, however many each has.
  template <class T>
  std::vector<T> concatenate(std::vector<T> mine) {
    static_assert(std::is_trivially_copyable_v<T>);
    if (size() == 1) return mine;
    const std::vector<std::size_t> lengths = all_gather(std::vector{mine.size()});
    std::vector<T> all(std::reduce(lengths.begin(), lengths.end()));
    Messages messages;
    for (std::size_t peer = 0, first = 0; peer < lengths.size(); first += lengths[peer++]) {
      messages.sends.push_back(message_of(static_cast<int>(peer), std::span(mine)));
      messages.receives.push_back(
          message_of(static_cast<int>(peer), std::span(all).subspan(first, lengths[peer])));
    }
    deliver(messages);
    return all;
  }

  /// Rank 0's value.
  template <class T>
  T broadcast(const T& mine) {
    return all_gather(std::vector<T>(1, mine)).front();
  }

  /// Every rank's value, joined in the ranks' order.
  template <class T, class Join>
  T combine(T mine, Join join) {
    const std::vector<T> all = all_gather(std::vector{mine});
    return std::accumulate(all.begin() + 1, all.end(), all.front(), join);
  }

  template <class T>
  T sum(T mine) {
    return combine(mine, [](T a, T b) { return a + b; });
  }

  template <class T>
  T max(T mine) {
    return combine(mine, [](T a, T b) { return a < b ? b : a; });
  }

  template <class T>
  T min(T mine) {
    return combine(mine, [](T a, T b) { return b < a ? b : a; });
  }

  // In the device's memory, in order with the work queued there.

  /// Starts a delivery. Work queued after a call of the result sees what was received.
  Work post(const Messages& messages);
  /// Ends a round of posts: no rank is left waiting on a GPU for one that has gone.
  void settle();
  /// Sums a contiguous float32 tensor over the ranks, in place. All get the same bits.
  void all_reduce(const Tensor& values);
  /// The same, beside the work that is queued next. The next `all_reduce` waits for it too.
  void start_all_reduce(const Tensor& values);

  /// Whether other ranks' kernels read rows in place only where those lie in `shared` memory.
  bool reads_only_shared() const { return window_ && layout_.processes && context_->on_gpu(); }
  /// At least so many bytes of that: `spare`, if it will do on all ranks.
  Storage shared(Index bytes, Storage spare);

 private:
  Work post_on_host(const Messages& messages);
  Work post_through_host(const Messages& messages);
  void all_reduce_through_host(const Tensor& values);
  void all_reduce_on_host(std::span<float> values);

  Context* context_;
  std::shared_ptr<HostTransport> transport_;
  JobLayout layout_;
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<Window> window_;
  Tensor started_;
  Signal summed_;
  std::vector<float> staged_;
  std::vector<float> terms_;
};

using SharedCommunicator = std::shared_ptr<Communicator>;

}  // namespace vicinal
