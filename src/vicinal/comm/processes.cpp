// A rank to each process: MPI on the host, and between GPUs the best libraries that pass their
// trials.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include <fmt/format.h>

#include "vicinal/comm/child_trial.hpp"
#include "vicinal/comm/launch.hpp"
#include "vicinal/comm/trials.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal {
namespace {

class Joiner {
 public:
  Joiner(const JobOptions& options, Communicator& communicator)
      : options_(&options), communicator_(&communicator) {
    if (!on_all(on_gpu()) && !on_all(!on_gpu())) {
      throw InputError("only some ranks have a GPU; give each one, or use --device cpu");
    }
  }

  void join_gpus() {
    const std::uint64_t mine = communicator_->context().info().identity;
    const std::vector<std::uint64_t> gpus = communicator_->all_gather(std::vector{mine});
    change_layout([&](JobLayout& now) {
      now.sharers = communicator_->max(static_cast<int>(std::ranges::count(gpus, mine)));
      if (now.link == Link::memory && now.sharers < communicator_->size()) now.link = Link::peer;
    });

    const bool has_nccl = wants_nccl() && open({}, options_->transport == "nccl");
    const bool is_asked = options_->transport.starts_with("nvshmem");
    const NvshmemOptions nvshmem{options_->transport == "nvshmem-get",
                                 !is_asked && !options_->needs_one_sided, layout().sharers};
    const bool has_nvshmem = (is_asked || (options_->transport == "auto" && nvshmem_pays())) &&
                             open({true, nvshmem}, is_asked);
    change_layout([&](JobLayout& now) {
      if (has_nvshmem) {
        now.transport =
            fmt::format("nvshmem{}{}", communicator_->window()->getters() == nullptr ? "" : "-get",
                        has_nccl ? " and nccl" : "");
      } else if (has_nccl) {
        now.transport = "nccl";
      } else {
        now.link = std::max(now.link, Link::host);
      }
    });
    require_working(*communicator_, options_->timeout);
  }

  /// Only the direct strategy needs it, so a job goes on without.
  void share_memory(Cluster& cluster) {
    communicator_->attach(cluster.make_shared_window(*communicator_));
    std::optional<std::string> fault;
    try {
      fault = try_transport(*communicator_);
    } catch (const MemoryError& error) {
      fault = error.what();
    }
    if (!fault) return;
    communicator_->detach();
    pass_over("shared memory failed its trial: " + *fault);
  }

 private:
  bool on_gpu() const { return communicator_->context().on_gpu(); }
  bool on_all(bool holds) const { return communicator_->min(holds ? 1 : 0) == 1; }
  const JobLayout& layout() const { return communicator_->layout(); }

  void change_layout(const std::function<void(JobLayout&)>& change) {
    JobLayout changed = layout();
    change(changed);
    communicator_->set_layout(std::move(changed));
  }

  void pass_over(const std::string& sentence) {
    change_layout([&](JobLayout& now) { now.passed_over.push_back(sentence); });
  }

  bool wants_nccl() const {
    // NCCL refuses two ranks on one GPU, unless each claims to be another machine.
    const bool can = on_all(layout().sharers == 1 || std::getenv("NCCL_HOSTID") != nullptr);
    if (options_->transport == "nccl" && !can) {
      throw InputError(
          "NCCL needs a GPU for each rank; launch fewer ranks, or leave out --transport");
    }
    return can && options_->transport != "mpi";
  }

  /// Where ranks share a GPU, it would meet other programs' ranks in one segment of shared memory.
  bool nvshmem_pays() const {
    return options_->needs_one_sided ||
           on_all(layout().link == Link::peer && layout().sharers == 1 && gpus_are_peers());
  }

  /// False if it is missing or fails, and was not asked for.
  bool open(const Library& library, bool is_asked) {
    const Module module(library.name());
    if (is_asked) module.require();
    if (!on_all(static_cast<bool>(module))) return false;
    if (const auto fault =
            try_in_child(*communicator_, library, for_trial(options_->timeout).seconds)) {
      const std::string sentence = fmt::format("{} failed its trial: {}", library.name(), *fault);
      if (is_asked) throw Error(sentence + "; leave out --transport, to take the best that works");
      pass_over(sentence);
      return false;
    }
    library.attach_to(*communicator_, options_->timeout);
    return true;
  }

  const JobOptions* options_;
  Communicator* communicator_;
};

}  // namespace

void run_process(const JobOptions& options, const std::shared_ptr<Cluster>& cluster,
                 const RankBody& body) {
  const auto context = make_context(options, cluster->rank(), cluster->local_rank());
  const auto communicator = std::make_shared<Communicator>(*context, cluster);
  const bool one_machine = cluster->local_size() == cluster->size();
  communicator->set_layout(
      {.transport = "mpi",
       .link = options.link.value_or(one_machine ? Link::memory : Link::network),
       .processes = true,
       .sharers = communicator->max(cluster->local_size())});
  Joiner joiner(options, *communicator);
  if (context->on_gpu()) {
    joiner.join_gpus();
  } else if (one_machine && cluster->size() <= PeerRows::most_ranks) {
    joiner.share_memory(*cluster);
  }
  body(communicator);
  // The libraries' own farewells could not say which rank is missing.
  context->synchronize();
  communicator->barrier();
}

}  // namespace vicinal
