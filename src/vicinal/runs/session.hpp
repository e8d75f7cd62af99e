// What all runs have in common: their shared options, their ranks, and who speaks for those.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "vicinal/comm/job.hpp"
#include "vicinal/gnn/view_shard.hpp"
#include "vicinal/graph/read_dataset.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/kernels/topology/adjacency.hpp"
#include "vicinal/nn/architecture.hpp"
#include "vicinal/runs/console.hpp"
#include "vicinal/runs/profile.hpp"
#include "vicinal/runs/report.hpp"

namespace vicinal::runs {

/// What only the owner of the process may do. Each may be empty.
struct ProcessHooks {
  /// From now on a signal only asks the run to stop.
  std::function<void()> defer_signals = {};
  /// The name of such a signal, or null.
  std::function<const char*()> deferred_signal = {};
  /// Is called between the epochs of a search, and may throw to end it.
  std::function<void()> poll = [] {};
  /// A thread or a GPU is stuck, so nothing can be unwound.
  std::function<void(const std::string&)> on_stuck = {};
};

/// A zero leaves the choice to Vicinal.
struct SharedOptions {
  std::string device = "auto";
  int gpu = 0;  ///< of a single rank
  int threads = 0;
  bool undirected = false;
  ReadOptions files;
  bool json = false;
  bool quiet = false;
  Console console;
  std::function<void(const std::string&)> on_warning;  ///< in place of the console
  ProcessHooks process;
  Precision precision = Precision::fp32;
  std::optional<Task> task;
  std::string arguments;  ///< all of them, which every process must share
  ProfileRequest profile;
  std::shared_ptr<Trace> trace;  ///< a caller's, in place of that

  int ranks = 0;
  std::string partition = "communities";
  std::string exchange = "auto";
  std::string transport = "auto";
  int timeout = static_cast<int>(Timeout().seconds);
  std::uint64_t gpu_memory = 0;

  bool tune = false;
  std::string tuning_file;
  Index chunk = 0;
  int warps = 0;
  int pieces = 0;
  int slices = 0;
  int distance = -1;  ///< here 0 means no interleaving
  std::string granularity = "warp";

  Direction direction() const { return undirected ? Direction::undirected : Direction::as_given; }
};

class Session {
 public:
  explicit Session(SharedOptions options);

  const SharedOptions& options() const { return options_; }

  /// For commands that run on ranks, before anything that can fail on one rank alone.
  void start_job(std::optional<Link> link = {});
  bool has_job() const { return job_.has_value(); }
  const Job& job() const;
  /// What contexts report to, or null. A job's ranks do so by themselves.
  std::shared_ptr<Trace> start_trace(Device device);
  /// Writes the profile, if one was asked for.
  Report finish_profile() const;
  /// The same, with another number of thread ranks, or another partition.
  Session with_ranks(int ranks) const;
  Session with_partition(std::string partition) const;

  /// Of several processes, the first speaks and writes for all.
  bool speaks() const { return !job_ || job_->process() == 0; }
  /// A line on the console.
  void say(std::string_view message) const;
  /// The same for what must not be missed, even when it is quiet.
  void warn(const std::string& message) const;
  void warn_of_unread_weights(const Graph& graph, const Architecture& model) const;

  DatasetOptions reading(Needs needs) const;
  /// All of the job's, to read a data set between them.
  Holders processes() const;
  Partition partition(const Dataset& data, int ranks) const;
  /// Calls `body` on each of this process's ranks.
  void on_ranks(const RankBody& body) const;
  /// The same, with that rank's shard.
  void on_shards(const Dataset& data, const std::function<void(DatasetShard&)>& body) const;
  /// The same, with that rank's shard of each view of the data set.
  void on_views(const Dataset& data, const std::vector<View>& views,
                const std::function<void(std::vector<ViewShard>&)>& body) const;

  /// The options' tuning, completed by trials under --tune. All ranks call it together.
  Tuning tuning(const GraphShard& graph, Index width) const;
  Tuning tuning(const GraphShard& graph, const Architecture& model) const;

 private:
  SharedOptions options_;
  Tuning tuning_;
  std::optional<Link> link_;
  std::optional<Job> job_;
  std::shared_ptr<CommandProfile> profile_;
};

/// Transposes a directed graph once, or each rank would for its backward pass.
void keep_transpose(Dataset& data, const Job& job);

/// For commands that write a folder without ranks, which several processes would fight over.
void require_one_process(std::string_view command);

}  // namespace vicinal::runs
