// One profile at a time, which all of this process's contexts report to.
#include <atomic>
#include <mutex>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "python/native/runtime.hpp"
#include "vicinal/core/error.hpp"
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

class OpenProfile {
 public:
  OpenProfile(const std::string& device, bool counters) {
    // Left to itself, a Profiler takes the caller's current GPU.
    const bool on_gpu = choose_device(device).is_gpu();
    profiler_ = std::make_unique<Profiler>(
        ProfileOptions{on_gpu ? std::nullopt : std::optional(Device::cpu()), counters});
    switchboard()->connect(profiler_->trace());
  }
  OpenProfile(const OpenProfile&) = delete;
  OpenProfile& operator=(const OpenProfile&) = delete;
  ~OpenProfile() { abandon(); }

  Profiler& profiler() const {
    if (!profiler_) throw InputError("this profile has ended; start another");
    return *profiler_;
  }

  Profile finish(const std::string& title) {
    Profile profile = profiler().finish(title);
    abandon();
    return profile;
  }

  void abandon() {
    if (profiler_) switchboard()->connect(nullptr);
    profiler_.reset();
  }

 private:
  std::unique_ptr<Profiler> profiler_;
};

class OpenRegion {
 public:
  OpenRegion(const OpenProfile& profile, const nb::bytes& name, Index flops, Index bytes,
             int arithmetic) {
    region_.emplace(profile.profiler(), std::string_view(name.c_str(), name.size()),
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
      .def(nb::init<const std::string&, bool>())
      .def("finish", &OpenProfile::finish, released)
      .def("abandon", &OpenProfile::abandon, released);
  nb::class_<OpenRegion>(module, "Region")
      .def(nb::init<const OpenProfile&, const nb::bytes&, Index, Index, int>())
      .def("end", &OpenRegion::end);
  module.def("check_report_files", check_report_files);
}

}  // namespace vicinal::python
