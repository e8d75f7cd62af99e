// CUPTI calls us on the launching thread before and after each call into the driver. A kernel that
// is wanted gets the counters to itself: no other thread queues work until it has been replayed.
#include <map>
#include <mutex>

#include "vicinal/core/cuda.hpp"
#include "vicinal/profile/gpu/cupti.hpp"
#include "vicinal/profile/gpu/range_counter.hpp"

namespace vicinal::profiling {
namespace {

class CuptiCounters;

// They outlive any watch, since another thread may be inside the callback when one ends.
std::recursive_mutex launch_turn;
CuptiCounters* open_counters = nullptr;

/// What became of a call on its way in.
enum class Handling : std::uint8_t { ignored, held, counted };

class CuptiCounters final : public CounterWatch {
 public:
  explicit CuptiCounters(std::function<bool()> is_wanted) : is_wanted_(std::move(is_wanted)) {}

  ~CuptiCounters() override {
    if (subscriber_ == nullptr) return;
    {
      const std::scoped_lock lock(launch_turn);
      open_counters = nullptr;
    }
    attempt([&] { VICINAL_CUPTI(cuptiUnsubscribe)(subscriber_); });
  }

  void start(int gpu) {
    const char* action = "watching launches";
    check(VICINAL_CUPTI(cuptiSubscribe)(&subscriber_, on_call, nullptr), action);
    // Now, so that a refusal is known before the work starts.
    void* context = cuda::primary_context(gpu);
    const cuda::InContext own(context);
    counter_of(static_cast<CUcontext>(context));
    open_counters = this;
    check(VICINAL_CUPTI(cuptiEnableDomain)(1, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API), action);
  }

  std::vector<KernelSample> samples() const override {
    const std::scoped_lock lock(launch_turn);
    return samples_;
  }

  std::string failure() const override {
    const std::scoped_lock lock(launch_turn);
    return failure_;
  }

 private:
  static void CUPTIAPI on_call(void* /*unused*/, CUpti_CallbackDomain /*domain*/,
                               CUpti_CallbackId /*id*/, const void* data) {
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    const std::string_view name = call.functionName;
    if (!mentions(name, "Launch") && !name.starts_with("cuMem") &&
        !mentions(name, "BeginCapture") && !mentions(name, "EndCapture")) {
      return;
    }
    if (call.callbackSite == CUPTI_API_ENTER) {
      launch_turn.lock();
      const Handling handling =
          open_counters == nullptr ? Handling::ignored : open_counters->enter(call);
      *call.correlationData = static_cast<std::uint64_t>(handling);
      if (handling == Handling::ignored) launch_turn.unlock();
    } else if (const auto handling = static_cast<Handling>(*call.correlationData);
               handling != Handling::ignored) {
      open_counters->leave(call, handling);
      launch_turn.unlock();
    }
  }

  Handling enter(const CUpti_CallbackData& call) {
    const std::string_view name = call.functionName;
    if (!name.starts_with("cuLaunch") || !mentions(name, "Kernel") || captures_ > 0 ||
        !failure_.empty()) {
      return Handling::held;
    }
    // These wait for other processes, which would not run them again.
    const std::string_view symbol = call.symbolName != nullptr ? call.symbolName : "";
    if (mentions(symbol, "nccl") || mentions(symbol, "nvshmem") || !is_wanted_()) {
      return Handling::held;
    }
    return succeeds([&] { counter_of(call.context).start(); }) ? Handling::counted : Handling::held;
  }

  void leave(const CUpti_CallbackData& call, Handling handling) {
    const bool is_done = *static_cast<const CUresult*>(call.functionReturnValue) == CUDA_SUCCESS;
    if (mentions(call.functionName, "BeginCapture") && is_done) ++captures_;
    if (mentions(call.functionName, "EndCapture") && captures_ > 0) --captures_;
    if (handling != Handling::counted) return;
    succeeds([&] {
      if (auto sample = counter_of(call.context).stop(call.correlationId)) {
        samples_.push_back(*sample);
      }
    });
  }

  /// Nothing may be thrown through the driver.
  bool succeeds(const Work& work) try {
    work();
    return true;
  } catch (const std::exception& error) {
    failure_ = error.what();
    return false;
  }

  RangeCounter& counter_of(CUcontext context) {
    return counters_.try_emplace(context, context).first->second;
  }

  std::function<bool()> is_wanted_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::map<CUcontext, RangeCounter> counters_;
  std::vector<KernelSample> samples_;
  int captures_ = 0;  ///< of graphs, under way: waiting for the GPU would spoil them
  std::string failure_;
};

}  // namespace

std::unique_ptr<CounterWatch> watch_counters(int gpu, std::function<bool()> is_wanted) {
  auto watch = std::make_unique<CuptiCounters>(std::move(is_wanted));
  watch->start(gpu);
  return watch;
}

}  // namespace vicinal::profiling
