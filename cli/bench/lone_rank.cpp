#include "cli/bench/lone_rank.hpp"

#include <algorithm>
#include <deque>

#include "vicinal/comm/fetch.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/stopwatch.hpp"

namespace vicinal::cli {
namespace {

/// Every other rank answers with what it was told, or with zeros.
class Echo final : public HostTransport {
 public:
  Echo(int rank, int size) : rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  Work post(const Messages& messages) override {
    for (const Message& to : messages.receives) {
      const auto sent = std::ranges::find(messages.sends, to.peer, &Message::peer);
      if (sent != messages.sends.end() && sent->bytes == to.bytes) {
        std::copy_n(sent->data, to.bytes, to.data);
      } else {
        std::fill_n(to.data, to.bytes, std::byte{0});
      }
    }
    return [] {};
  }

 private:
  int rank_;
  int size_;
};

/// Holds a stream for as long as some bytes would take.
class Pacer {
 public:
  Pacer(Context& context, StatedLink& link) : context_(&context), link_(&link) {}

  void pace(Index bytes, const Work& transfer) {
    link_->bytes += bytes;
    const double seconds =
        link_->latency_seconds + static_cast<double>(bytes) / link_->bytes_a_second;
    const auto watch = std::make_shared<Stopwatch>();
    context_->backend().on_host(waits_.emplace_back([watch] { *watch = {}; }));
    transfer();
    context_->backend().on_host(waits_.emplace_back([watch, seconds] {
      while (watch->seconds() < seconds) {
      }
    }));
  }

  void settle() {
    context_->synchronize();
    waits_.clear();
  }

 private:
  Context* context_;
  StatedLink* link_;
  std::deque<Work> waits_;
};

class PacedChannel final : public Channel {
 public:
  PacedChannel(Context& context, StatedLink& link) : pacer_(context, link) {}

  void post(const Messages& messages) override {
    Index bytes = 0;
    for (const Message& message : messages.receives) bytes += message.bytes;
    pacer_.pace(bytes, [] {});
  }
  void all_reduce(float* /*values*/, Index count) override {
    for (int half = 0; half < 2; ++half) pacer_.pace(count * Index{sizeof(float)}, [] {});
  }
  void settle() override { pacer_.settle(); }

 private:
  Pacer pacer_;
};

/// All owners' rows lie in one array here. Reading that stands for what the others would read of
/// this rank.
class PacedWindow final : public Window {
 public:
  PacedWindow(Context& context, StatedLink& link) : context_(&context), pacer_(context, link) {}

  PeerRows open(ConstMatrix mine, WindowSize size) override {
    context_->synchronize();
    const Index floats = size.most_rows * mine.stride;
    if (rows_.size() < floats) rows_ = context_->zeros(DType::float32, {floats});
    PeerRows peers{.stride = mine.stride};
    peers.bases.fill(rows_.data<float>());
    return peers;
  }
  void close() override { pacer_.settle(); }
  std::vector<std::shared_ptr<std::byte>> share(Index /*bytes*/) override {
    throw Error("a rank that is alone shares nothing");
  }
  void fetch(Context& context, const RowFetch& op) override {
    pacer_.pace(scratch_bytes(op.output.rows, op.output.columns), [&] { run(context, op); });
  }

 private:
  Context* context_;
  Pacer pacer_;
  Tensor rows_;
};

}  // namespace

void set_link(Communicator& communicator, const StatedLink& link) {
  communicator.set_layout({.transport = "a stated link",
                           .link = Link::peer,
                           .sharers = communicator.layout().sharers,
                           .bandwidth = link.bytes_a_second});
}

void leave_alone(Communicator& communicator, StatedLink& link) {
  Context& context = communicator.context();
  communicator =
      Communicator(context, std::make_shared<Echo>(communicator.rank(), communicator.size()));
  set_link(communicator, link);
  communicator.attach(std::make_unique<PacedWindow>(context, link));
  communicator.attach(std::make_unique<PacedChannel>(context, link));
}

}  // namespace vicinal::cli
