#include "vicinal/runs/session.hpp"

#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/graph/partitioners.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/nn/network.hpp"
#include "vicinal/runs/progress.hpp"
#include "vicinal/runs/saved_tuning.hpp"

namespace vicinal::runs {
namespace {

Tuning tuning_of(const SharedOptions& options) {
  return {
      .chunk_length = options.chunk,
      .block_threads = 32 * options.warps,
      .strategy = parse_strategy(options.exchange),
      .pieces = options.pieces,
      .distance = options.distance == 0 ? Tuning::no_interleaving : std::max(options.distance, 0),
      .granularity = parse_granularity(options.granularity),
      .slices = options.slices};
}

/// A rank is the first to read its rows of a converted graph, and does not know their file.
GraphShard shard_graph(const SharedCommunicator& communicator, const Dataset& data,
                       const Partition& partition) try {
  return {communicator, data.graph, partition};
} catch (const InputError& error) {
  fail_in(data.graph_source, error.what());
}

}  // namespace

Session::Session(SharedOptions options)
    : options_(std::move(options)), tuning_(tuning_of(options_)) {
  if (options_.threads > 0) set_thread_count(options_.threads);
  const std::string& partition = options_.partition;
  if (partition != "communities" && partition != "ranges" && !is_there(partition)) {
    fail_in(partition, "there is no such file; give --partition communities, ranges or a file");
  }
}

void Session::start_job(std::optional<Link> link) {
  link_ = link;
  JobOptions options{.device = choose_device(options_.device).kind,
                     .ranks = options_.ranks,
                     .gpu = options_.gpu,
                     .transport = options_.transport,
                     .needs_one_sided = tuning_.strategy == Strategy::direct,
                     .threads = options_.threads,
                     .link = link,
                     .timeout = {static_cast<double>(options_.timeout)}};
  options.timeout.on_stuck = options_.process.on_stuck;
  if (options_.gpu_memory > 0) {
    options.gpu_memory = std::min<std::uint64_t>(options_.gpu_memory, Index{1} << 62);
  }
  job_.emplace(std::move(options));
  job_->set_trace(start_trace(job_->device()));
}

std::shared_ptr<Trace> Session::start_trace(Device device) {
  if (options_.profile.page.empty()) return options_.trace;
  if (!profile_) {
    profile_ = std::make_shared<CommandProfile>(options_.profile, device, job_ ? &*job_ : nullptr);
  }
  return profile_->trace();
}

Report Session::finish_profile() const {
  return profile_ ? profile_->finish() : Report();
}

const Job& Session::job() const {
  if (!job_) throw Error("the job was used before it was started");
  return *job_;
}

Session Session::with_ranks(int ranks) const {
  Session other = *this;
  if (ranks == job().ranks()) return other;
  other.options_.ranks = ranks;
  other.start_job(link_);
  return other;
}

Session Session::with_partition(std::string partition) const {
  Session other = *this;
  other.options_.partition = std::move(partition);
  return other;
}

void Session::say(std::string_view message) const {
  if (speaks() && !options_.quiet) options_.console.write(fmt::format("{}\n", message));
}

void Session::warn(const std::string& message) const {
  if (options_.on_warning) return options_.on_warning(message);
  if (speaks()) options_.console.write(fmt::format("{}\n", message));
}

void Session::warn_of_unread_weights(const Graph& graph, const Architecture& model) const {
  if (!graph.weighted() || nn::traits_of(model).reads_edge_weights) return;
  say(fmt::format("The edges have weights, but {} has no use for them, as in PyG.",
                  model.type->name));
}

DatasetOptions Session::reading(Needs needs) const {
  ReadOptions files = options_.files;
  files.direction = options_.direction();
  files.text.observer.on_note = [this](const std::string& note) { warn(note); };
  if (speaks() && !options_.quiet) files.text.observer.on_progress = ReadProgress(options_.console);
  return {.files = files,
          .needs = needs,
          .task = options_.task,
          .checks = job_ && job_->ranks() > 1 ? Checks::sizes : Checks::entries};
}

Holders Session::processes() const {
  if (!job_ || !job_->has_processes()) return {};
  Holders all(job_->processes());
  all->require_same("its arguments", options_.arguments);
  return all;
}

Partition Session::partition(const Dataset& data, int ranks) const {
  if (options_.partition == "ranges") return cut_evenly(data.graph, ranks);
  if (options_.partition != "communities") {
    Partition listed = read_partition(options_.partition, data.graph.nodes(), ranks);
    if (!data.rows_as_read) return listed;
    const auto rows = places_in(data.rows_as_read.span<const NodeId>(), data.graph.nodes());
    return {take_rows(Tensor::of(rows), listed.ordering()), listed.starts()};
  }
  const Holders readers = processes();
  require_same_graph(*readers, data.graph);
  try {
    Partition owners = cut_little(*readers, data.graph, ranks);
    release_free_memory();
    return owners;
  } catch (const InputError& error) {
    fail_in(data.graph_source, error.what());
  }
}

void Session::on_ranks(const RankBody& body) const {
  job().run([&](const SharedCommunicator& communicator) {
    communicator->require_same("its arguments", options_.arguments);
    for (const std::string& sentence : communicator->layout().passed_over) {
      if (communicator->rank() == 0) {
        warn(fmt::format("The job runs by {}, since {}.", communicator->layout().transport,
                         sentence));
      }
    }
    body(communicator);
  });
  if (profile_) profile_->gather(job());
}

void Session::on_shards(const Dataset& data, const std::function<void(DatasetShard&)>& body) const {
  std::optional<Partition> owners;
  if (job().ranks() > 1) owners = partition(data, job().ranks());
  on_ranks([&](const SharedCommunicator& communicator) {
    DatasetShard shard = shard_of(owners ? shard_graph(communicator, data, *owners)
                                         : GraphShard(communicator->context(), data.graph),
                                  data);
    body(shard);
  });
}

void Session::on_views(const Dataset& data, const std::vector<View>& views,
                       const std::function<void(std::vector<ViewShard>&)>& body) const {
  if (views.empty()) {
    throw InputError(
        fmt::format("the data set has no {} to work on; give it some", noun_of(data.level)));
  }
  const int ranks = job().ranks();
  const bool has_graphs = data.level == Level::graphs;
  std::optional<Partition> owners;
  if (ranks > 1 && !has_graphs) owners = partition(data, ranks);
  on_ranks([&](const SharedCommunicator& communicator) {
    if (data.level != Level::nodes) communicator->require_same("the labels", data.labels);
    if (data.level != Level::nodes) communicator->require_same("the split", data.split);
    std::vector<ViewShard> shards;
    shards.reserve(views.size());
    for (const View& view : views) {
      shards.emplace_back(data, view,
                          ranks == 1
                              ? GraphShard(communicator->context(), view.data.graph)
                              : shard_graph(communicator, view.data,
                                            owners ? *owners : partition_by_graph(view, ranks)));
    }
    body(shards);
  });
}

Tuning Session::tuning(const GraphShard& graph, Index width) const {
  if (!options_.tune) return tuning_;
  return tune_or_recall(graph, {tuning_, width}, options_.tuning_file, options_.console);
}

Tuning Session::tuning(const GraphShard& graph, const Architecture& model) const {
  const nn::ModelTraits traits = nn::traits_of(model);
  if (traits.has_spmm) return tuning(graph, traits.widest_message);
  if (!options_.tune && options_.warps == 0) return tuning_;
  throw InputError(fmt::format("{} is for plain aggregation, which {} does not run; leave it out",
                               options_.tune ? "--tune" : "--warps", model.type->name));
}

void require_one_process(std::string_view command) {
  if (!launched_with_others()) return;
  throw InputError(fmt::format("{} runs as one process; start it without mpirun or srun", command));
}

void keep_transpose(Dataset& data, const Job& job) {
  if (job.ranks() > 1) data.graph = data.graph.with_outgoing();
}

}  // namespace vicinal::runs
