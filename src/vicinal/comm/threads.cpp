// Ranks as threads of one process, which read each other's memory where it lies.
#include <algorithm>
#include <thread>

#include "vicinal/comm/launch.hpp"
#include "vicinal/comm/thread_team.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"

namespace vicinal {
namespace {

/// What a rank shows the others from one meeting to the next.
struct Notice {
  const Messages* messages = nullptr;
  ConstMatrix rows;
  std::shared_ptr<std::byte> shared;
};

struct Commons {
  ThreadTeam team;
  std::vector<Notice> notices;
};

class ThreadTransport final : public HostTransport {
 public:
  ThreadTransport(Commons& commons, int rank) : commons_(&commons), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(commons_->notices.size()); }

  Work post(const Messages& messages) override {
    commons_->notices[rank_].messages = &messages;
    commons_->team.meet(rank_);
    bool matched = true;
    std::vector<std::size_t> next(size());
    for (const Message& to : messages.receives) {
      const std::vector<Message>& sends = commons_->notices[to.peer].messages->sends;
      std::size_t& i = next[to.peer];
      while (i < sends.size() && sends[i].peer != rank_) ++i;
      matched = i < sends.size() && sends[i].bytes == to.bytes;
      if (!matched) break;
      std::copy_n(sends[i++].data, to.bytes, to.data);
    }
    commons_->team.meet(rank_);
    if (!matched) throw Error("the ranks are out of step; all must make the same calls");
    return [] {};
  }

 private:
  Commons* commons_;
  int rank_;
};

class ThreadWindow final : public Window {
 public:
  ThreadWindow(Commons& commons, int rank, Context& context)
      : commons_(&commons), rank_(rank), context_(&context) {}

  PeerRows open(ConstMatrix mine, WindowSize /*size*/) override {
    commons_->notices[rank_].rows = mine;
    fence();
    PeerRows peers{.stride = mine.stride};
    for (std::size_t peer = 0; const Notice& notice : commons_->notices) {
      if (notice.rows.stride != mine.stride) {
        throw InputError("aggregate: the ranks' inputs have different strides; lay them out alike");
      }
      peers.bases.at(peer++) = notice.rows.data;
    }
    return peers;
  }

  std::vector<std::shared_ptr<std::byte>> share(Index bytes) override {
    commons_->notices[rank_].shared = context_->backend().allocate(bytes);
    fence();
    std::vector<std::shared_ptr<std::byte>> all;
    for (const Notice& notice : commons_->notices) all.push_back(notice.shared);
    fence();
    commons_->notices[rank_].shared = {};
    return all;
  }

  void close() override { fence(); }

 private:
  // On the host: were the GPUs to wait for each other, one that hung would stall all, unnamed.
  void fence() {
    context_->synchronize();
    const Span span(*context_, waiting_for_ranks);
    commons_->team.meet(rank_);
  }

  Commons* commons_;
  int rank_;
  Context* context_;
};

}  // namespace

void run_threads(const JobOptions& options, const RankBody& body) {
  const int ranks = options.ranks;
  const int devices = options.device == Device::Kind::cpu ? 1 : std::clamp(gpu_count(), 1, ranks);
  const bool connected = connect_gpus(devices);
  const Link between_devices = connected ? Link::peer : Link::host;
  const JobLayout layout{
      .transport = "threads",
      .link = options.link.value_or(devices == 1 ? Link::memory : between_devices),
      .sharers = static_cast<int>(ceil_div(ranks, devices))};
  const int threads = thread_count();
  Commons commons{ThreadTeam(ranks), std::vector<Notice>(ranks)};

  const auto run_rank = [&](int rank) {
    set_thread_count(std::max(1, (threads + rank) / ranks));
    const auto context = make_context(options, rank, rank);
    const auto communicator =
        std::make_shared<Communicator>(*context, std::make_shared<ThreadTransport>(commons, rank));
    communicator->attach(
        layout, connected ? std::make_unique<ThreadWindow>(commons, rank, *context) : nullptr,
        nullptr);
    body(communicator);
    context->synchronize();
  };
  std::vector<std::jthread> members;
  members.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    try {
      members.emplace_back([&, rank] {
        try {
          run_rank(rank);
          commons.team.leave(rank, nullptr);
        } catch (...) {
          commons.team.leave(rank, std::current_exception());
        }
      });
    } catch (const std::system_error&) {
      commons.team.leave(rank, std::current_exception());
    }
  }
  commons.team.supervise(options.timeout);
  members.clear();
  commons.team.rethrow();
}

}  // namespace vicinal
