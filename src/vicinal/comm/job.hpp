// Starts a job's ranks: threads of this process, or the processes of mpirun or srun.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "vicinal/comm/modules.hpp"

namespace vicinal {

struct JobOptions {
  Device::Kind device = Device::Kind::cpu;
  /// 0 takes as many as were launched: one, unless under mpirun or srun.
  int ranks = 0;
  int gpu = 0;  ///< of a job of one rank
  /// auto; threads, which ignores any launcher; mpi; nccl; nvshmem; or nvshmem-get, which never
  /// reads by pointer.
  std::string transport = "auto";
  /// Under `auto`: start NVSHMEM even where its reads would cross a network, which NCCL does
  /// faster.
  bool needs_one_sided = false;
  int threads = 0;                       ///< for each process; 0 shares the machine's out
  std::optional<Index> gpu_memory = {};  ///< the most that one rank may hold
  /// What to plan for, where the data will not lie on the ranks' own devices.
  std::optional<Link> link = {};
  Timeout timeout = {};
  std::shared_ptr<Trace> trace = {};  ///< for every rank of this process
};

using RankBody = std::function<void(const SharedCommunicator&)>;

/// Whether Open MPI, MPICH or Slurm started several of this process.
bool launched_with_others();

class Job {
 public:
  /// Under mpirun or srun this starts MPI, which a process can do once.
  explicit Job(JobOptions options);

  int ranks() const { return options_.ranks; }
  bool has_processes() const { return cluster_ != nullptr; }
  /// This process's rank; 0 for the one process of thread ranks.
  int process() const { return cluster_ ? cluster_->rank() : 0; }
  /// Of this process's first rank.
  Device device() const;

  /// Calls `body` on each rank of this process, with a Context of its own. The first exception
  /// ends all of them, and is thrown again.
  void run(const RankBody& body) const;

  void set_trace(std::shared_ptr<Trace> trace) { options_.trace = std::move(trace); }
  /// For use between the runs of a job that `has_processes`: a rank for each, on the host. The
  /// first call tries their messages.
  SharedCommunicator processes() const;

  /// After a failure: whether this process is to report it. Of those that fail together, one is.
  bool reports_failure() const { return !cluster_ || cluster_->reports_failure(); }
  /// After a failure: ends the other processes, which may be waiting for this one, and this one.
  void abort(int status) const;

 private:
  JobOptions options_;
  std::shared_ptr<Cluster> cluster_;
  mutable SharedCommunicator processes_;
};

}  // namespace vicinal
