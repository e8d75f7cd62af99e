// One profile at a time, which all of this process's contexts report to.
#include <atomic>
#include <mutex>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "python/native/runtime.hpp"
#include "vicinal/profile/profiler.hpp"

namespace vicinal::python {
namespace {

/// Contexts outlive profiles, and any thread may be using one.
class Switchboard final : public Trace {
 public:
  bool is_recording() const override { return is_connected_; }

  Work begin(const Context& context, const SpanLabel& label) override {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Trace> trace = trace_;
    lock.unlock();
    return trace ? trace->begin(context, label) : Work();
  }

  void connect(std::shared_ptr<Trace> trace) {
    const std::scoped_lock lock(mutex_);
    is_connected_ = trace != nullptr;
    trace_ = std::move(trace);
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<Trace> trace_;
  std::atomic<bool> is_connected_ = false;
};

const std::shared_ptr<Switchboard>& switchboard() {
  static const auto board = std::make_shared<Switchboard>();
  return board;
}

/// Other threads may still open regions on one that has ended.
class OpenProfile {
 public:
  // Left to itself, a Profiler takes the caller's current GPU.
  OpenProfile(const std::string& device, bool counters, const std::string& name)
      : profiler_(
            {.device = choose_device(device).is_gpu() ? std::nullopt : std::optional(Device::cpu()),
             .counters = counters,
             .region = name}) {
    switchboard()->connect(profiler_.trace());
  }

  const Profiler& profiler() const { return profiler_; }
  void note(const std::string& sentence) const { profiler_.note(sentence); }
  Profile finish(const std::string& title) { return profiler_.finish(title); }

  void close() {
    switchboard()->connect(nullptr);
    profiler_.stop();
  }

 private:
  Profiler profiler_;
};

class OpenRegion {
 public:
  OpenRegion(const OpenProfile& profile, const std::string& name, Index flops, Index bytes,
             int arithmetic) {
    region_.emplace(profile.profiler(), name,
                    Cost{flops, bytes, static_cast<Arithmetic>(arithmetic)});
  }

  void end() { region_.reset(); }

 private:
  std::optional<Region> region_;
};

}  // namespace

std::shared_ptr<Trace> shared_trace() {
  return switchboard();
}

void bind_profile(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<Profile>(module, "Profile")
      .def("json", [](const Profile& profile) { return to_json(profile); })
      .def("text", [](const Profile& profile) { return to_text(profile); })
      .def("save", save_report, released);
  nb::class_<OpenProfile>(module, "Profiler")
      .def(nb::init<const std::string&, bool, const std::string&>())
      .def("note", &OpenProfile::note)
      .def("finish", &OpenProfile::finish, released)
      .def("close", &OpenProfile::close, released);
  nb::class_<OpenRegion>(module, "Region")
      .def(nb::init<const OpenProfile&, const std::string&, Index, Index, int>())
      .def("end", &OpenRegion::end);
  module.def("check_report_files", check_report_files);
}

}  // namespace vicinal::python
