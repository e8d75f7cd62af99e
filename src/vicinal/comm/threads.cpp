// Ranks as threads of one process, which read each other's memory where it lies.
#include <algorithm>
#include <thread>

#include "vicinal/comm/fetch.hpp"
#include "vicinal/comm/launch.hpp"
#include "vicinal/comm/thread_team.hpp"
#include "vicinal/comm/trials.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"

namespace vicinal {
namespace {

/// What a rank shows the others from one meeting to the next.
struct Notice {
  const Messages* messages = nullptr;
  ConstMatrix rows;
  std::shared_ptr<std::byte> shared;
  float* terms = nullptr;
  Signal summed;
};

struct Commons {
  ThreadTeam team;
  std::vector<Notice> notices;
};

/// Calls `copy(to, from)` for each message that this rank receives.
void match_messages(Commons& commons, int rank, const Messages& messages, const auto& copy) {
  commons.notices[rank].messages = &messages;
  commons.team.meet(rank);
  bool matched = true;
  std::vector<std::size_t> next(commons.notices.size());
  for (const Message& to : messages.receives) {
    const std::vector<Message>& sends = commons.notices[to.peer].messages->sends;
    std::size_t& i = next[to.peer];
    while (i < sends.size() && sends[i].peer != rank) ++i;
    matched = i < sends.size() && sends[i].bytes == to.bytes;
    if (!matched) break;
    copy(to, sends[i++].data);
  }
  commons.team.meet(rank);
  if (!matched) throw Error("the ranks are out of step; all must make the same calls");
}

// On the host: were the GPUs to wait for each other's layers, one that hung would stall all,
// unnamed.
void fence(Commons& commons, int rank, Context& context) {
  context.synchronize();
  const Span span(context, waiting_for_ranks);
  commons.team.meet(rank);
}

class ThreadTransport final : public HostTransport {
 public:
  ThreadTransport(Commons& commons, int rank) : commons_(&commons), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(commons_->notices.size()); }

  Work post(const Messages& messages) override {
    match_messages(*commons_, rank_, messages, [](const Message& to, const std::byte* from) {
      std::copy_n(from, to.bytes, to.data);
    });
    return [] {};
  }

 private:
  Commons* commons_;
  int rank_;
};

/// Between GPUs that can read each other's memory.
class ThreadChannel final : public Channel {
 public:
  ThreadChannel(Commons& commons, int rank, Context& context)
      : commons_(&commons), rank_(rank), context_(&context) {
    commons.notices[rank].summed = context.backend().make_signal();
  }

  void post(const Messages& messages) override {
    context_->synchronize();
    match_messages(*commons_, rank_, messages, [&](const Message& to, const std::byte* from) {
      if (to.bytes > 0) context_->backend().copy({to.data, 0, from, 0, 1, to.bytes});
    });
  }

  void all_reduce(float* values, Index count) override {
    std::vector<Notice>& notices = commons_->notices;
    notices[rank_].terms = values;
    settle();
    PeerSum op{.ranks = static_cast<int>(notices.size()), .rank = rank_, .count = count};
    std::ranges::transform(notices, op.values.begin(), &Notice::terms);
    if constexpr (cuda_built) cuda::run(*context_, op);
    context_->backend().raise(notices[rank_].summed);
    commons_->team.meet(rank_);
    for (const Notice& notice : notices) context_->backend().await(notice.summed);
    op.takes = true;
    if constexpr (cuda_built) cuda::run(*context_, op);
  }

  void settle() override { fence(*commons_, rank_, *context_); }

 private:
  Commons* commons_;
  int rank_;
  Context* context_;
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
    all.reserve(commons_->notices.size());
    for (const Notice& notice : commons_->notices) all.push_back(notice.shared);
    fence();
    commons_->notices[rank_].shared = {};
    return all;
  }

  void close() override { fence(); }

 private:
  void fence() { vicinal::fence(*commons_, rank_, *context_); }

  Commons* commons_;
  int rank_;
  Context* context_;
};

/// A machine may report peer access that corrupts what passes, as under an IOMMU.
void join_threads(Commons& commons, Communicator& communicator, JobLayout layout, bool are_peers,
                  const Timeout& timeout) {
  Context& context = communicator.context();
  const int rank = communicator.rank();
  communicator.set_layout(layout);
  if (are_peers) {
    communicator.attach(std::make_unique<ThreadWindow>(commons, rank, context));
    if (context.on_gpu()) {
      communicator.attach(std::make_unique<ThreadChannel>(commons, rank, context));
    }
    const std::optional<std::string> fault = try_transport(communicator);
    if (!fault) return;
    layout.passed_over.push_back("peer access failed its trial: " + *fault);
    layout.link = std::max(layout.link, Link::host);
    communicator.detach();
    communicator.set_layout(std::move(layout));
  }
  require_working(communicator, timeout);
}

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
    join_threads(commons, *communicator, layout, connected, options.timeout);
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
