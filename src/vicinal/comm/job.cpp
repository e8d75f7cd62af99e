#include "vicinal/comm/job.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include <fmt/format.h>

#include "vicinal/comm/launch.hpp"
#include "vicinal/comm/trials.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

void check_transport(const JobOptions& options, bool processes) {
  const std::string& name = options.transport;
  const bool for_gpus = name == "nccl" || name == "nvshmem" || name == "nvshmem-get";
  if (!for_gpus && name != "auto" && name != "threads" && name != "mpi") {
    throw InputError(
        fmt::format("there is no --transport {}; choose auto, threads, mpi, nccl, "
                    "nvshmem or nvshmem-get",
                    quote(name)));
  }
  if (for_gpus && options.device != Device::Kind::cuda) {
    throw InputError(fmt::format("--transport {} joins GPUs; on the CPU, leave it out", name));
  }
  // A script that names its transport still runs as a job of one.
  if (name == "auto" || name == "threads" || processes || options.ranks <= 1) return;
  throw InputError(fmt::format(
      "--transport {} joins processes; start them with mpirun in place of --ranks", name));
}

}  // namespace

bool launched_with_others() {
  constexpr std::array sizes{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
  for (const char* name : sizes) {
    if (const char* size = std::getenv(name)) return parse_integer(size) > 1;
  }
  return false;
}

Device device_of(const JobOptions& options, int local_rank) {
  if (options.device == Device::Kind::cpu) return Device::cpu();
  if (options.ranks == 1) return Device::cuda(options.gpu);
  return Device::cuda(local_rank % std::max(gpu_count(), 1));
}

std::unique_ptr<Context> make_context(const JobOptions& options, int rank, int local_rank) {
  auto context = std::make_unique<Context>(device_of(options, local_rank));
  if (options.gpu_memory) context->limit_memory(*options.gpu_memory);
  context->set_trace(options.trace, rank);
  return context;
}

Job::Job(JobOptions options) : options_(std::move(options)) {
  const bool processes = options_.transport != "threads" && launched_with_others();
  check_transport(options_, processes);
  if (options_.threads > 0) set_thread_count(options_.threads);
  if (!processes) {
    options_.ranks = std::max(options_.ranks, 1);
    if (options_.ranks <= PeerRows::most_ranks) return;
    throw InputError(fmt::format("--ranks is {}, but one process holds at most {}; use mpirun",
                                 options_.ranks, PeerRows::most_ranks));
  }

  cluster_ = Module("mpi").entry<OpenMpi>()(options_.timeout);
  if (cluster_->size() == 1) {
    throw Error(
        "several processes were launched, but MPI does not join them; use the mpirun of the "
        "MPI that Vicinal was built with, or srun --mpi=pmix, or for runs of their own --transport "
        "threads");
  }
  if (options_.ranks != 0 && options_.ranks != cluster_->size()) {
    throw InputError(fmt::format("--ranks is {}, but {} processes were launched; leave it out",
                                 options_.ranks, cluster_->size()));
  }
  options_.ranks = cluster_->size();
  if (options_.threads == 0 && std::getenv("OMP_NUM_THREADS") == nullptr) {
    const int cores = static_cast<int>(std::thread::hardware_concurrency());
    set_thread_count(std::clamp(cores / cluster_->local_size(), 1, thread_count()));
  }
}

Device Job::device() const {
  return device_of(options_, cluster_ ? cluster_->local_rank() : 0);
}

void Job::run(const RankBody& body) const {
  if (cluster_) {
    processes();
    return run_process(options_, cluster_, body);
  }
  if (options_.ranks > 1) return run_threads(options_, body);
  const auto context = make_context(options_, 0, 0);
  body(std::make_shared<Communicator>(*context));
}

SharedCommunicator Job::processes() const {
  if (processes_) return processes_;
  const auto host = std::make_shared<Context>(Device::cpu());
  const SharedCommunicator all(new Communicator(*host, cluster_),
                               [host](Communicator* ended) { delete ended; });
  all->set_layout({.transport = "mpi", .processes = true});
  require_working(*all, options_.timeout);
  return processes_ = all;
}

void Job::abort(int status) const {
  if (cluster_) cluster_->abort(status);
}

}  // namespace vicinal
