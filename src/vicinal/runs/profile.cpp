#include "vicinal/runs/profile.hpp"

#include <fmt/format.h>

#include "vicinal/runs/wording.hpp"

namespace vicinal::runs {
namespace {

/// Counting a kernel puts all of the GPU's memory back, with what other processes have written.
bool can_count(Device device, const Job* job) {
  return !device.is_gpu() || job == nullptr || !job->has_processes();
}

}  // namespace

CommandProfile::CommandProfile(ProfileRequest request, Device device, const Job* job)
    : request_(std::move(request)),
      profiler_({device, request_.counters && can_count(device, job),
                 job != nullptr ? job->process() : 0}) {
  if (job == nullptr || job->process() == 0) check_report_files(request_.page, request_.overwrites);
  if (request_.counters && !can_count(device, job)) {
    profiler_.note(
        "Counters need all ranks in one process, so counts come from costs; use --ranks in place "
        "of mpirun.");
  }
}

void CommandProfile::gather(const Job& job) {
  if (!job.has_processes()) return;
  const std::vector<std::string> all =
      job.processes()->gather(job.process() == 0 ? "" : pack(profiler_.findings()));
  others_ = {};
  for (std::size_t process = 1; process < all.size(); ++process) {
    others_ += profiling::unpack(all[process]);
  }
}

Report CommandProfile::finish() {
  const Profile profile = profiler_.finish(request_.title, others_);
  save_report(profile, request_.page);
  const auto files = report_files(request_.page);
  return {
      {{"profile", Json::parse(to_json(profile))}},
      "\n" + to_text(profile) +
          line("profile", fmt::format("{}, with {} and {}", request_.page,
                                      files[1].filename().string(), files[2].filename().string()))};
}

}  // namespace vicinal::runs
