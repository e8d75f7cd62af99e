// Shows how near the hardware's limits a program's work runs. docs/profiling.md has an example.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string_view>

#include "vicinal/io/mapped_file.hpp"
#include "vicinal/profile/json.hpp"
#include "vicinal/profile/page.hpp"
#include "vicinal/profile/table.hpp"

namespace vicinal {

namespace profiling {
class Recorder;
}

using profiling::Profile;

struct ProfileOptions {
  /// By default this thread's GPU, or the CPU if there is none.
  std::optional<Device> device = {};
  /// Measure FLOPs and bytes on a GPU. Each kernel that is counted takes tens of milliseconds more.
  bool counters = false;
  int rank = 0;             ///< of this process
  std::string region = {};  ///< the name of one around the whole profile, if it is wanted
};

/// Records from its making until `finish`: regions, the ops of the contexts that it watches, and
/// every kernel and copy of this process. One at a time can see a GPU.
class Profiler {
 public:
  explicit Profiler(const ProfileOptions& options = {});
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  void watch(Context& context) const { context.set_trace(trace(), rank_); }
  /// For JobOptions.
  std::shared_ptr<Trace> trace() const;
  /// A sentence for the report.
  void note(std::string sentence) const;

  /// So far. The processes of a job hand these to the one that reports.
  profiling::Findings findings() const;
  /// The device's ceilings are measured now, unless the cache has them.
  Profile finish(std::string_view title = "Vicinal profile",
                 const profiling::Findings& others = {});
  /// Ends it without a report. Regions do nothing from then on.
  void stop();

 private:
  friend class Region;

  Device device_;
  int rank_;
  std::shared_ptr<profiling::Recorder> recorder_;
};

/// A row of the report for all work that is launched while it lives, by whatever code. Regions may
/// nest. The cost, of one pass through it, serves where there are no counters.
class Region {
 public:
  Region(const Profiler& profiler, std::string_view name, const Cost& cost = {});
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

 private:
  Work end_;
};

/// For NAME.html: itself, NAME.profile.json and NAME.trace.json. Any other name is an InputError.
std::array<Path, 3> report_files(const Path& page);
/// Throws an InputError if those cannot be written, or unless `overwrites` if one exists.
void check_report_files(const Path& page, bool overwrites);
/// Writes all three, in place of any that are there.
void save_report(const Profile& profile, const Path& page);

}  // namespace vicinal
