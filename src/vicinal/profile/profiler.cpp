#include "vicinal/profile/profiler.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/io/output_file.hpp"
#include "vicinal/profile/recorder.hpp"

namespace vicinal {
namespace {

Device profiled_device(const ProfileOptions& options) {
  if (options.device) {
    if (options.device->is_gpu()) choose_device("cuda");  // which throws if there is none
    return *options.device;
  }
  if constexpr (cuda_built) {
    if (gpu_count() > 0) return Device::cuda(profiling::current_gpu());
  }
  return Device::cpu();
}

}  // namespace

Profiler::Profiler(const ProfileOptions& options)
    : device_(profiled_device(options)),
      rank_(options.rank),
      recorder_(std::make_shared<profiling::Recorder>(device_, options.rank, options.counters)) {
  if (!options.region.empty()) recorder_->begin_whole(options.region);
}

Profiler::~Profiler() {
  stop();
}

void Profiler::stop() {
  recorder_->stop();
}

std::shared_ptr<Trace> Profiler::trace() const {
  return recorder_;
}

void Profiler::note(std::string sentence) const {
  recorder_->note(std::move(sentence));
}

profiling::Findings Profiler::findings() const {
  if (!recorder_->is_recording()) throw InputError("this profile has ended; start another");
  return add_up(recorder_->log());
}

Profile Profiler::finish(std::string_view title, const profiling::Findings& others) {
  profiling::Findings all = findings();
  all += others;
  stop();
  const bool only_cpu =
      !all.totals.empty() && std::ranges::none_of(all.totals, &profiling::Total::on_gpu);
  const Device device = only_cpu ? Device::cpu() : device_;
  profiling::Ceilings ceilings{.on_gpu = device.is_gpu()};
  try {
    const auto crosses = [](const profiling::Total& total) {
      return total.amounts[profiling::Resource::peer_link] > 0;
    };
    ceilings =
        profiling::find_ceilings(device, {.has_peers = std::ranges::any_of(all.totals, crosses)});
  } catch (const Error& error) {
    all.notes.push_back(fmt::format("There are no roofs: {}.", error.what()));
  }
  return make_profile(title, ceilings, all);
}

Region::Region(const Profiler& profiler, std::string_view name, const Cost& cost) {
  if (std::min({cost.flops, cost.bytes, cost.reread_bytes, cost.host_bytes, cost.peer_bytes}) < 0) {
    throw InputError("a region's FLOPs and bytes cannot be negative");
  }
  end_ = profiler.recorder_->begin_region(name, cost);
}

Region::~Region() {
  if (end_) end_();
}

std::array<Path, 3> report_files(const Path& page) {
  if (is_named_gzip(page) || (extension_of(page) != ".html" && extension_of(page) != ".htm")) {
    fail_in(page, "a profile is a web page; give a name that ends in .html");
  }
  return {page, Path(page).replace_extension(".profile.json"),
          Path(page).replace_extension(".trace.json")};
}

void check_report_files(const Path& page, bool overwrites) {
  for (const Path& path : report_files(page)) {
    const OutputFile trial(path);
    if (!overwrites) require_free(path);
  }
}

void save_report(const Profile& profile, const Path& page) {
  const auto paths = report_files(page);
  std::array<OutputFile, 3> files{OutputFile(paths[0]), OutputFile(paths[1]), OutputFile(paths[2])};
  files[0].write(to_html(profile));
  files[1].write(to_json(profile));
  files[2].write(profile.trace);
  for (OutputFile& file : files) file.finish();
  for (OutputFile& file : files) file.commit();
}

}  // namespace vicinal
