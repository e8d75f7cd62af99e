// A rank to each process: MPI on the host, and between GPUs whatever all ranks can load.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "vicinal/comm/launch.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal {
namespace {

bool on_all(Communicator& communicator, bool holds) {
  return communicator.sum(holds ? 0 : 1) == 0;
}

/// Null where NCCL is not wanted, or is not there and was not asked for.
std::unique_ptr<Channel> open_channel(const JobOptions& options, Communicator& communicator,
                                      int sharers) {
  const bool asked = options.transport == "nccl";
  // NCCL refuses two ranks on one GPU, unless each claims to be another machine.
  const bool can = on_all(communicator, sharers == 1 || std::getenv("NCCL_HOSTID") != nullptr);
  if (asked && !can) {
    throw InputError(
        "NCCL needs a GPU for each rank; launch fewer ranks, or leave out --transport");
  }
  if (!can || options.transport == "mpi") return nullptr;
  const Module nccl("nccl");
  if (!asked && !on_all(communicator, static_cast<bool>(nccl))) return nullptr;
  return nccl.entry<OpenNccl>()(communicator, options.timeout);
}

void join_gpus(const JobOptions& options, Communicator& communicator, JobLayout layout) {
  const std::uint64_t mine = communicator.context().info().identity;
  const std::vector<std::uint64_t> gpus = communicator.all_gather(std::vector{mine});
  layout.sharers = communicator.max(static_cast<int>(std::ranges::count(gpus, mine)));
  if (layout.link == Link::memory && layout.sharers < communicator.size()) {
    layout.link = Link::peer;
  }

  const std::string& wanted = options.transport;
  std::unique_ptr<Channel> channel = open_channel(options, communicator, layout.sharers);
  if (channel) layout.transport = "nccl";
  std::unique_ptr<Window> window;
  const bool mappable = on_all(
      communicator, layout.link == Link::memory || (layout.link == Link::peer && gpus_are_peers()));
  const bool pays = mappable || options.needs_one_sided;
  if (wanted == "auto" ? pays : wanted.starts_with("nvshmem")) {
    const Module nvshmem("nvshmem");
    if (wanted != "auto" || on_all(communicator, static_cast<bool>(nvshmem))) {
      window = nvshmem.entry<OpenNvshmem>()(communicator, options.timeout, wanted == "nvshmem-get");
      layout.transport = std::string(window->getters() == nullptr ? "nvshmem" : "nvshmem-get") +
                         (channel ? " and nccl" : "");
    }
  }
  if (!window && !channel) layout.link = std::max(layout.link, Link::host);
  communicator.attach(std::move(layout), std::move(window), std::move(channel));
}

}  // namespace

void run_process(const JobOptions& options, const std::shared_ptr<Cluster>& cluster,
                 const RankBody& body) {
  const auto context = make_context(options, cluster->rank(), cluster->local_rank());
  const auto communicator = std::make_shared<Communicator>(*context, cluster);
  const bool one_machine = cluster->local_size() == cluster->size();
  const JobLayout layout{.transport = "mpi",
                         .link = options.link.value_or(one_machine ? Link::memory : Link::network),
                         .processes = true,
                         .sharers = communicator->max(cluster->local_size())};
  if (!on_all(*communicator, context->on_gpu()) && !on_all(*communicator, !context->on_gpu())) {
    throw InputError("only some ranks have a GPU; give each one, or use --device cpu");
  }
  if (context->on_gpu()) {
    join_gpus(options, *communicator, layout);
  } else {
    const bool fractions = one_machine && cluster->size() <= PeerRows::most_ranks;
    communicator->attach(layout, fractions ? cluster->make_shared_window(*communicator) : nullptr,
                         nullptr);
  }
  body(communicator);
  // The libraries' own farewells could not say which rank is missing.
  context->synchronize();
  communicator->barrier();
}

}  // namespace vicinal
