#pragma once

#include <string>

#include "vicinal/comm/job.hpp"
#include "vicinal/profile/profiler.hpp"
#include "vicinal/runs/report.hpp"

namespace vicinal::runs {

struct ProfileRequest {
  std::string page;  ///< empty for no profile
  bool counters = false;
  bool overwrites = false;
  std::string title;
};

/// A command's --profile, over all the processes of its job.
class CommandProfile {
 public:
  /// Refuses a report that could not be written. Without a job, the command is one process.
  CommandProfile(ProfileRequest request, Device device, const Job* job);

  std::shared_ptr<Trace> trace() const { return profiler_.trace(); }
  /// All processes call this together after each run, since only the first goes on to the end.
  void gather(const Job& job);
  /// On the first process: writes the files.
  Report finish();

 private:
  ProfileRequest request_;
  Profiler profiler_;
  profiling::Findings others_;
};

}  // namespace vicinal::runs
