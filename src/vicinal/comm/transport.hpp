// The three things that a transport can offer. A Communicator is put together from them.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "vicinal/core/context.hpp"

namespace vicinal {

/// Bytes on their way to or from one rank. Those between two ranks are matched in order.
struct Message {
  int peer;
  std::byte* data;
  Index bytes;
};

template <class T>
Message message_of(int peer, std::span<T> values) {
  // One type serves both ways; what is sent is only read.
  return {peer, reinterpret_cast<std::byte*>(const_cast<std::remove_const_t<T>*>(values.data())),
          static_cast<Index>(values.size_bytes())};
}

struct Messages {
  std::vector<Message> sends;
  std::vector<Message> receives;
};

/// Messages in host memory. All ranks post together, even those with nothing to say.
class HostTransport {
 public:
  HostTransport() = default;
  HostTransport(const HostTransport&) = delete;
  HostTransport& operator=(const HostTransport&) = delete;
  virtual ~HostTransport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Starts the delivery, and gives the work that waits for it.
  virtual Work post(const Messages& messages) = 0;
};

/// Messages in GPU memory, queued on the context's stream.
class Channel {
 public:
  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  virtual void post(const Messages& messages) = 0;
  virtual void all_reduce(float* values, Index count) = 0;
  /// Waits for all that is queued, but no longer than the time-out.
  virtual void settle() = 0;
};

struct alignas(8) RemoteRow {
  std::int32_t owner;
  NodeId row;  ///< among the owner's
};

/// Every rank's rows, as a kernel finds them.
struct PeerRows {
  static constexpr int most_ranks = 64;

  /// Under a get, these are places in this rank's memory that stand for the same in the owner's.
  /// The last serves all later ranks too.
  std::array<const float*, most_ranks> bases{};
  Index stride = 0;
  float* landing = nullptr;  ///< under a get: memory that the network may write
};

/// What all ranks agree that a window must hold.
struct WindowSize {
  Index most_rows = 0;
  Index landing_bytes = 0;
};

struct RowFetch;
struct DirectLaunch;

/// A kernel that reads other ranks' rows with a library's get, and so is compiled with it.
struct Getters {
  void (*spmm)(Context&, const DirectLaunch&);
};

/// One-sided reads. Work queued between `open` and `close`, which all ranks call together, can read
/// the rows that any rank opened.
class Window {
 public:
  Window() = default;
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  virtual ~Window() = default;

  virtual PeerRows open(ConstMatrix mine, WindowSize size) = 0;
  virtual void close() = 0;
  /// In between. This one reads by pointer.
  virtual void fetch(Context& context, const RowFetch& op);
  /// As many bytes on every rank, by rank, which `open` need not copy. Under a get, all stand for
  /// this rank's.
  virtual std::vector<std::shared_ptr<std::byte>> share(Index bytes) = 0;
  /// Whether other ranks can read this place where it lies.
  virtual bool holds(const void* /*place*/) const { return true; }
  /// That `open` has had to copy so far.
  virtual Index copied_bytes() const { return 0; }
  /// What `open` allocates for rows of this width that it does not hold.
  virtual Index bytes_for(Index /*width*/, WindowSize /*size*/) const { return 0; }
  /// Null if rows are read by pointer.
  virtual const Getters* getters() const { return nullptr; }
};

}  // namespace vicinal
