#include "vicinal/comm/trials.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/comm/fetch.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/core/stopwatch.hpp"
#include "vicinal/core/trace.hpp"

namespace vicinal {
namespace {

constexpr Index trial_width = 128;

/// Whole numbers, whose sums are exact in any order.
float pattern(int round, int owner, Index place) {
  return static_cast<float>(1 +
                            RandomKey(round)[owner].word(static_cast<std::uint32_t>(place)) % 4096);
}

/// A trial is no part of a run's profile.
class Untraced {
 public:
  explicit Untraced(Context& context) : context_(&context), trace_(context.shared_trace()) {
    context.set_trace(nullptr, context.traced_rank());
  }
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;
  ~Untraced() { context_->set_trace(std::move(trace_), context_->traced_rank()); }

 private:
  Context* context_;
  std::shared_ptr<Trace> trace_;
};

/// Each rank has some rows, and room for those of some others.
class Rounds {
 public:
  Rounds(Communicator& ranks, Index rows, int owners)
      : ranks_(&ranks), context_(&ranks.context()), rows_(rows) {
    // Nor does it count against a limit on memory.
    const Index bytes = scratch_bytes((1 + owners) * rows, trial_width);
    all_ = {{context_->backend().allocate(bytes), bytes, context_->device()},
            Layout::contiguous(DType::float32, {(1 + owners) * rows, trial_width})};
  }

  void write(int round) {
    const Tensor values = Tensor::host(DType::float32, {rows_, trial_width});
    for (Index i = 0; float& value : values.span<float>()) {
      value = pattern(round, ranks_->rank(), i++);
    }
    context_->fill(all_.storage(), std::byte{0});
    context_->copy(part(0), values);
  }

  /// Part i gets the rows of the rank that lies `first + i - 1` further round.
  void trade(int first, int count) {
    Messages messages;
    const Index bytes = scratch_bytes(rows_, trial_width);
    for (int i = 0; i < count; ++i) {
      messages.sends.push_back(
          {further(ranks_->size() - first - i), all_.storage().data.get(), bytes});
      messages.receives.push_back({further(first + i), part(1 + i).storage().data.get(), bytes});
    }
    ranks_->post(messages)();
    ranks_->settle();
  }

  /// The same through the window. Gives the seconds that the reads alone took.
  double read(int first, int count) {
    std::vector<RemoteRow> wanted;
    wanted.reserve(count * rows_);
    for (Index i = 0; i < count * rows_; ++i) {
      wanted.push_back(
          {further(first + static_cast<int>(i / rows_)), static_cast<NodeId>(i % rows_)});
    }
    const Tensor list = context_->to_device(Tensor::of_records(wanted));
    const Tensor into = all_.slice(0, rows_, count * rows_);
    Window& window = *ranks_->window();
    const Getters* gets = window.getters();
    RowFetch op{list.records<RemoteRow>().data(),
                window.open(part(0).matrix(),
                            {rows_, gets == nullptr ? 0 : scratch_bytes(into.rows(), trial_width)}),
                into.matrix(), ranks_->layout().link};
    if (gets != nullptr) op.output.data = op.peers.landing;
    const double seconds = context_->time_ms([&] { window.fetch(*context_, op); }) / 1000;
    if (gets != nullptr) {
      context_->backend().copy({into.storage().data.get(), 0,
                                reinterpret_cast<const std::byte*>(op.peers.landing), 0, 1,
                                scratch_bytes(into.rows(), trial_width)});
    }
    window.close();
    return seconds;
  }

  /// After one of those for all other ranks: one whose rows are wrong, or -1.
  int wrong_owner(int round) const {
    const Tensor found = context_->download(all_);
    const Index each = rows_ * trial_width;
    for (Index i = each; const float value : found.span<const float>().subspan(each)) {
      const int owner = further(static_cast<int>(i / each));
      if (value != pattern(round, owner, i++ % each)) return owner;
    }
    return -1;
  }

  bool sums_right(int round) {
    ranks_->all_reduce(part(0));
    const Tensor found = context_->download(part(0));
    for (Index i = 0; const float value : found.span<const float>()) {
      float sum = 0;
      for (int owner = 0; owner < ranks_->size(); ++owner) sum += pattern(round, owner, i);
      if (value != sum) return false;
      ++i;
    }
    return true;
  }

 private:
  Tensor part(int i) const { return all_.slice(0, i * rows_, rows_); }
  int further(int distance) const { return (ranks_->rank() + distance) % ranks_->size(); }

  Communicator* ranks_;
  Context* context_;
  Index rows_;
  Tensor all_;
};

std::optional<std::string> first_wrong(Communicator& ranks, const char* what, int own) {
  const std::vector<int> owners = ranks.all_gather(std::vector{own});
  const auto wrong = std::ranges::find_if(owners, [](int owner) { return owner != -1; });
  if (wrong == owners.end()) return std::nullopt;
  return fmt::format("what rank {} {} rank {} was wrong", wrong - owners.begin(), what, *wrong);
}

}  // namespace

std::optional<std::string> try_transport(Communicator& communicator) {
  const Untraced untraced(communicator.context());
  const int others = communicator.size() - 1;
  // Libraries send short messages and long ones in different ways.
  for (int round = 0;
       const Index rows : {Index{1}, std::clamp<Index>(2048 / communicator.size(), 2, 256)}) {
    Rounds rounds(communicator, rows, others);
    rounds.write(++round);
    rounds.trade(1, others);
    if (auto fault = first_wrong(communicator, "received from", rounds.wrong_owner(round))) {
      return fault;
    }
    if (communicator.min(rounds.sums_right(round) ? 1 : 0) == 0) {
      return "a sum over the ranks was wrong";
    }
    // Twice, since a cache may give the first rows again.
    for (int again = 0; communicator.window() != nullptr && again < 2; ++again) {
      rounds.write(++round);
      rounds.read(1, others);
      if (auto fault = first_wrong(communicator, "read from", rounds.wrong_owner(round))) {
        return fault;
      }
    }
  }
  return std::nullopt;
}

Timeout for_trial(Timeout timeout) {
  timeout.seconds = std::min(timeout.seconds, 120.0);
  return timeout;
}

void require_working(Communicator& communicator, const Timeout& timeout) {
  communicator.barrier();
  const Watchdog watchdog(for_trial(timeout),
                          "the trial of the transport " + communicator.layout().transport);
  if (const auto fault = try_transport(communicator)) {
    throw Error(
        fmt::format("the transport {} failed its trial: {}; run `vicinal doctor`, or choose "
                    "another --transport",
                    communicator.layout().transport, *fault));
  }
}

std::vector<double> measure_links(Communicator& communicator) {
  const Untraced untraced(communicator.context());
  const int ranks = communicator.size();
  const bool on_gpu = communicator.context().on_gpu();
  const bool reads =
      communicator.window() != nullptr && (on_gpu || !communicator.layout().processes);
  const Index rows = on_gpu ? 1 << 17 : 1 << 14;
  Rounds rounds(communicator, rows, 1);
  rounds.write(0);
  std::vector<double> rates(ranks);
  for (int distance = 1; distance < ranks; ++distance) {
    double& rate = rates[(communicator.rank() + distance) % ranks];
    for (int turn = 0; turn < 3; ++turn) {
      communicator.barrier();
      const Stopwatch watch;
      if (!reads) rounds.trade(distance, 1);
      const double seconds = reads ? rounds.read(distance, 1) : watch.seconds();
      rate = std::max(
          rate, static_cast<double>(scratch_bytes(rows, trial_width)) / std::max(seconds, 1e-9));
    }
  }
  return communicator.all_gather(rates);
}

}  // namespace vicinal
