// CUPTI hands over buffers of records on a thread of its own. A kernel's record has its times on
// the GPU, and that of the call which launched it says who did so, and when.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <mutex>
#include <unordered_map>

#include <dlfcn.h>

#include "vicinal/profile/gpu/cupti.hpp"
#include "vicinal/profile/gpu/watch.hpp"

namespace vicinal::profiling {
namespace {

constexpr std::array activity_kinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                    CUPTI_ACTIVITY_KIND_MEMCPY,
                                    CUPTI_ACTIVITY_KIND_MEMCPY2,
                                    CUPTI_ACTIVITY_KIND_MEMSET,
                                    CUPTI_ACTIVITY_KIND_DRIVER,
                                    CUPTI_ACTIVITY_KIND_RUNTIME};

class Records {
 public:
  // Later releases only add fields to the ends of these types.
  void take(const CUpti_Activity& record) {
    if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto& kernel = reinterpret_cast<const CUpti_ActivityKernel9&>(record);
      add(kernel, name_of_kernel(kernel.name), {});
    } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      take_copy(reinterpret_cast<const CUpti_ActivityMemcpy5&>(record));
    } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
      const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpyPtoP4&>(record);
      add(copy, "copy between GPUs", Cost{.peer_bytes = static_cast<Index>(copy.bytes)});
    } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
      const auto& fill = reinterpret_cast<const CUpti_ActivityMemset4&>(record);
      add(fill, "fill", Cost{.bytes = static_cast<Index>(fill.bytes)});
    } else if (record.kind == CUPTI_ACTIVITY_KIND_DRIVER ||
               record.kind == CUPTI_ACTIVITY_KIND_RUNTIME) {
      take_call(reinterpret_cast<const CUpti_ActivityAPI&>(record));
    }
  }

  Time last_call() const { return last_call_; }

  void collect(Log& log, const std::vector<KernelSample>& samples) const {
    std::unordered_map<std::uint32_t, const KernelSample*> counted;
    for (const KernelSample& sample : samples) counted[sample.launch] = &sample;
    log.work_names = names_;
    for (auto [launch, work] : work_) {
      const auto call = calls_.find(launch);
      if (call == calls_.end()) continue;  // it was launched before the watch began
      std::tie(work.thread, work.launched) = call->second;
      // The record of a kernel that was counted has no times.
      if (const auto sample = counted.find(launch); sample != counted.end()) {
        work.time = sample->second->time;
        work.amounts = sample->second->amounts;
      }
      if (work.time.begin > 0 && work.time.end >= work.time.begin) log.work.push_back(work);
    }
  }

 private:
  void add(const auto& record, std::string_view name, const std::optional<Cost>& copied) {
    GpuWork work{.kind = copied ? SpanKind::copy : SpanKind::kernel,
                 .name = name,
                 .time = {static_cast<Time>(record.start), static_cast<Time>(record.end)},
                 .stream = record.streamId};
    if (copied) work.amounts = amounts_of(*copied, true);
    work_.emplace_back(std::uint32_t{record.correlationId}, work);
  }

  void take_copy(const CUpti_ActivityMemcpy5& copy) {
    const auto bytes = static_cast<Index>(copy.bytes);
    switch (copy.copyKind) {
      case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
      case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
        return add(copy, "copy from the host", Cost{.host_bytes = bytes});
      case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
      case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
        return add(copy, "copy to the host", Cost{.host_bytes = bytes});
      case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
        return;
      default:
        return add(copy, "copy on the GPU", Cost{.bytes = 2 * bytes});
    }
  }

  /// Only the calls that can queue work are kept: a rank that polls makes millions of others.
  void take_call(const CUpti_ActivityAPI& call) {
    last_call_ = std::max(last_call_, static_cast<Time>(call.end));
    const CUpti_CallbackDomain domain = call.kind == CUPTI_ACTIVITY_KIND_DRIVER
                                            ? CUPTI_CB_DOMAIN_DRIVER_API
                                            : CUPTI_CB_DOMAIN_RUNTIME_API;
    const char* name = "";
    VICINAL_CUPTI(cuptiGetCallbackName)(domain, call.cbid, &name);
    if (!mentions(name, "Launch") && !mentions(name, "Memcpy") && !mentions(name, "Memset")) return;
    calls_[std::uint32_t{call.correlationId}] = {ThreadId{call.threadId},
                                                 static_cast<Time>(call.start)};
  }

  std::string_view name_of_kernel(const char* symbol) {
    if (symbol == nullptr) return "kernel";
    const auto [known, is_new] = by_symbol_.try_emplace(symbol);
    if (is_new) known->second = names_.keep(kernel_name(symbol));
    return known->second;
  }

  std::vector<std::pair<std::uint32_t, GpuWork>> work_;
  std::unordered_map<std::uint32_t, std::pair<ThreadId, Time>> calls_;
  std::map<std::string, std::string_view> by_symbol_;
  NamePool names_;
  Time last_call_ = 0;
};

// CUPTI's callbacks take no argument of ours, and a process has one set of them.
std::mutex records_mutex;
Records* open_records = nullptr;

void CUPTIAPI lend_buffer(std::uint8_t** buffer, std::size_t* bytes, std::size_t* most_records) {
  *bytes = 1 << 20;
  *buffer = static_cast<std::uint8_t*>(std::malloc(*bytes));
  *most_records = 0;
}

void CUPTIAPI take_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                          std::size_t /*bytes*/, std::size_t used) {
  attempt([&] {
    const std::scoped_lock lock(records_mutex);
    CUpti_Activity* record = nullptr;
    while (open_records != nullptr &&
           VICINAL_CUPTI(cuptiActivityGetNextRecord)(buffer, used, &record) == CUPTI_SUCCESS) {
      open_records->take(*record);
    }
  });
  std::free(buffer);
}

/// Only a subscriber hears of another. The counters take its place afterwards.
void require_no_other_profiler(const char* action) {
  // PyTorch's stays subscribed once it has ended. Python asks whether that one is running.
  void* torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (torch != nullptr) dlclose(torch);
  if (torch != nullptr && std::getenv("CUDA_INJECTION64_PATH") == nullptr) return;
  CUpti_SubscriberHandle subscriber = nullptr;
  check(
      VICINAL_CUPTI(cuptiSubscribe)(
          &subscriber, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr),
      action);
  check(VICINAL_CUPTI(cuptiUnsubscribe)(subscriber), action);
}

class CuptiActivity final : public ActivityWatch {
 public:
  CuptiActivity() {
    const std::scoped_lock lock(records_mutex);
    if (open_records != nullptr) {
      throw Error("another profile is open in this process; end it first");
    }
    open_records = &records_;
  }

  ~CuptiActivity() override {
    attempt([] {
      for (const CUpti_ActivityKind kind : activity_kinds) {
        VICINAL_CUPTI(cuptiActivityDisable)(kind);
      }
      flush();
    });
    const std::scoped_lock lock(records_mutex);
    open_records = nullptr;
  }

  static void start() {
    const char* action = "starting to time kernels";
    require_no_other_profiler(action);
    check(VICINAL_CUPTI(cuptiActivityRegisterCallbacks)(lend_buffer, take_buffer), action);
    check(VICINAL_CUPTI(cuptiSetThreadIdType)(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM), action);
    check(VICINAL_CUPTI(cuptiActivityRegisterTimestampCallback)(
              [] { return static_cast<std::uint64_t>(now()); }),
          action);
    for (const CUpti_ActivityKind kind : activity_kinds) {
      check(VICINAL_CUPTI(cuptiActivityEnable)(kind), action);
    }
  }

  bool still_sees(int gpu) const override {
    const Time before = now();
    finish_gpu_work(gpu);
    flush();
    const std::scoped_lock lock(records_mutex);
    return records_.last_call() >= before;
  }

  void collect(Log& log, const std::vector<KernelSample>& samples) const override {
    flush();
    std::size_t dropped = 0;
    VICINAL_CUPTI(cuptiActivityGetNumDroppedRecords)(nullptr, 0, &dropped);
    if (dropped > 0) {
      log.notes.push_back(fmt::format("CUPTI lost {} records, so some work is missing.", dropped));
    }
    const std::scoped_lock lock(records_mutex);
    records_.collect(log, samples);
  }

 private:
  static void flush() { VICINAL_CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED); }

  Records records_;
};

}  // namespace

std::unique_ptr<ActivityWatch> watch_activity() {
  auto watch = std::make_unique<CuptiActivity>();
  CuptiActivity::start();
  return watch;
}

}  // namespace vicinal::profiling
