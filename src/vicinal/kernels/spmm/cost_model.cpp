#include "vicinal/kernels/spmm/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/kernels/spmm/columns.hpp"
#include "vicinal/kernels/spmm/direct.hpp"

namespace vicinal {
namespace {

/// In bytes a second and seconds. A GPU's are an H100's; only their proportions matter.
struct Rates {
  double spmm;  ///< rows out of the caches
  double memory;
  double launch;           ///< of one pass or transfer
  double direct_slowdown;  ///< of the direct kernel against the plain one
};

constexpr Rates gpu_rates{.spmm = 9e12, .memory = 2.7e12, .launch = 8e-6, .direct_slowdown = 2};
constexpr Rates cpu_rates{.spmm = 4e10, .memory = 2e10, .launch = 2e-5, .direct_slowdown = 1.5};

/// The order of what one proxy thread posts; it was not measured.
constexpr Index gets_a_second = 2'000'000;

double nominal_bandwidth(Link link, bool on_gpu) {
  const Rates& rates = on_gpu ? gpu_rates : cpu_rates;
  switch (link) {
    case Link::memory:
      return rates.memory / 2;
    case Link::peer:
      return 1e11;  // between PCIe's and NVLink's
    case Link::host:
      return 4.5e10;
    case Link::network:
      return std::min(1e10, rates.memory / 4);
  }
  return 0;
}

double predict_in_columns(const ExchangeProblem& problem, const Tuning& tuning) {
  const Rates& rates = problem.on_gpu ? gpu_rates : cpu_rates;
  const Tuning passes{.strategy = Strategy::pipelined, .pieces = tuning.pieces};
  ExchangeProblem step = problem;
  step.width = slice_words(problem.width, tuning.slices);
  step.size = std::ranges::find(problem.groups, tuning.slices, &GroupSize::ranks)->size;
  // An entry's index and weight count for more beside a slice than beside a row.
  const double reducing =
      predict_seconds(step, passes) + static_cast<double>(8 * step.size.edges) / rates.memory;
  const Index own = problem.size.nodes * tuning.slices;
  const Index returned = own - problem.size.nodes;
  step.size = {own, 0, 0, returned};
  // Own rows are read and written to slice them, to join the slices, and to finish them.
  return reducing + predict_seconds(step, passes) +
         6 * static_cast<double>(scratch_bytes(own, step.width)) / rates.memory;
}

/// Each owner counts the rows of its own that each group reads.
GroupSize group_size(const ShardEdges& edges, int slices) {
  const HaloPlan& halo = *edges.halo;
  Communicator& ranks = halo.communicator();
  std::vector<Index> wanted;
  for (int first = 0; first < ranks.size(); first += slices) {
    std::vector<bool> is_wanted(halo.own_rows(), ranks.rank() / slices == first / slices);
    for (int member = first; member < first + slices; ++member) {
      for (const NodeId row : halo.wanted_by(member)) is_wanted[row] = true;
    }
    wanted.push_back(std::count(is_wanted.begin(), is_wanted.end(), true));
  }
  const auto of_group = [&](Index own) {
    const std::vector<Index> all = ranks.all_gather(std::vector{own});
    const auto first = all.begin() + (ranks.rank() - ranks.rank() % slices);
    return ranks.max(std::reduce(first, first + slices));
  };
  const std::vector<Index> by_owner = ranks.all_gather(wanted);
  Index halo_rows = -halo.own_rows();
  for (std::size_t i = ranks.rank() / slices; i < by_owner.size(); i += wanted.size()) {
    halo_rows += by_owner[i];
  }
  const Index entries = of_group(edges.matrix.entries());
  return {slices,
          {of_group(edges.matrix.rows), entries, entries - entries / slices, ranks.max(halo_rows)}};
}

/// The numbers of slices that the tuning and the memory leave open.
std::vector<int> slices_for(const ExchangeProblem& problem, const Tuning& tuning) {
  const bool is_asked = tuning.strategy == Strategy::columns;
  std::vector<int> counts;
  for (const GroupSize& group : problem.groups) {
    // With their weights, and in both directions.
    const bool fits = 16 * group.size.edges <= problem.memory_bytes / 8;
    if (tuning.slices > 0 ? tuning.slices == group.ranks : fits || (is_asked && counts.empty())) {
      counts.push_back(group.ranks);
    }
  }
  if (is_asked && counts.empty()) {
    throw InputError(
        fmt::format("the ranks cannot form groups of {}; give --slices a divisor of their number",
                    tuning.slices));
  }
  return counts;
}

}  // namespace

double predict_seconds(const ExchangeProblem& problem, const Tuning& tuning) {
  if (tuning.strategy == Strategy::columns) return predict_in_columns(problem, tuning);
  const Rates& rates = problem.on_gpu ? gpu_rates : cpu_rates;
  const ShardSize& size = problem.size;
  const auto bytes = [&](Index rows) {
    return static_cast<double>(4 * rows * scratch_stride(problem.width));
  };
  const bool row_by_row = problem.gets_cross_network && tuning.strategy != Strategy::bulk;
  const double link =
      problem.bandwidth > 0 ? problem.bandwidth : nominal_bandwidth(problem.link, problem.on_gpu);
  const double bandwidth = std::min(link, row_by_row ? bytes(gets_a_second) : INFINITY);
  const double compute = bytes(size.edges) / rates.spmm;
  const bool shares_memory = problem.link == Link::memory;
  if (tuning.strategy == Strategy::direct) {
    return std::max(compute * rates.direct_slowdown,
                    shares_memory ? 0 : bytes(size.cut_edges) / bandwidth);
  }

  const int pieces = tuning.pieces;
  const double transfer = bytes(size.halo_rows) / bandwidth + pieces * rates.launch;
  // A pass over a piece also reads and writes the output of each row that it touches.
  const double pass = bytes(size.cut_edges) / pieces / rates.spmm + rates.launch +
                      2 * bytes(std::min(size.nodes, size.cut_edges / pieces)) / rates.memory;
  const double local = bytes(size.edges - size.cut_edges) / rates.spmm;
  if (tuning.strategy == Strategy::bulk || shares_memory) return transfer + local + pieces * pass;
  return std::max(transfer + pass, std::max(local, transfer / pieces) + pieces * pass);
}

bool suits_direct(const Tuning& tuning) {
  return tuning.pieces == 0 && tuning.block_threads <= 32 * DirectLaunch::most_warps;
}

Tuning choose_exchange(const ExchangeProblem& problem, Tuning tuning) {
  if (tuning.slices > 0 && tuning.strategy == Strategy::automatic) {
    tuning.strategy = Strategy::columns;
  }
  const Strategy wanted = tuning.strategy;
  const Index halo_bytes = scratch_bytes(problem.size.halo_rows, problem.width);
  const bool halo_fits = !problem.on_gpu || halo_bytes <= problem.memory_bytes / 3;
  if (wanted == Strategy::direct ||
      (wanted == Strategy::automatic && problem.one_sided && suits_direct(tuning) && !halo_fits)) {
    tuning.strategy = Strategy::direct;
    return tuning;
  }

  std::vector<Tuning> candidates;
  const auto consider = [&](Strategy strategy, int pieces, int slices = 0) {
    if (wanted != Strategy::automatic && wanted != strategy) return;
    candidates.push_back(tuning);
    candidates.back().strategy = strategy;
    candidates.back().pieces = pieces;
    candidates.back().slices = slices;
  };
  for (const int pieces : {1, 2, 4, 8, 16}) {
    consider(Strategy::pipelined, tuning.pieces > 0 ? tuning.pieces : pieces);
  }
  consider(Strategy::bulk, 1);
  for (const int slices : slices_for(problem, tuning)) {
    for (const int pieces : {1, 2, 4}) {
      consider(Strategy::columns, tuning.pieces > 0 ? tuning.pieces : pieces, slices);
    }
  }
  if (problem.one_sided && suits_direct(tuning)) consider(Strategy::direct, 0);
  return std::ranges::min(
      candidates, {}, [&](const Tuning& candidate) { return predict_seconds(problem, candidate); });
}

ExchangeProblem describe_exchange(const ShardEdges& edges, Index width) {
  Communicator& communicator = edges.halo->communicator();
  const Csr& matrix = edges.matrix;
  Index cut = 0;
  const CsrView view = view_of(matrix);
  for (Index row = 0; row < matrix.rows; ++row) {
    cut += entries_in(view, row, {edges.halo->own_rows(), matrix.columns}).size();
  }
  const Context& context = communicator.context();
  const JobLayout& layout = communicator.layout();
  const Window* window = communicator.window();
  return {
      .size = {.nodes = edges.halo->most_own_rows(),
               .edges = communicator.max(matrix.entries()),
               .cut_edges = communicator.max(cut),
               .halo_rows = edges.halo->most_rows()},
      .width = width,
      .on_gpu = context.on_gpu(),
      .link = layout.link,
      // Processes on the CPU would copy all rows to shared memory, which may be scarce.
      .one_sided = window != nullptr && (context.on_gpu() || !layout.processes),
      .memory_bytes = communicator.min(context.on_gpu() ? context.capacity_bytes(layout.sharers)
                                                        : host_capacity_bytes() / layout.sharers),
      .gets_cross_network =
          layout.link == Link::network && window != nullptr && window->getters() != nullptr,
      .bandwidth = layout.bandwidth};
}

ExchangeProblem describe_with_groups(const ShardEdges& edges, Index width) {
  ExchangeProblem problem = describe_exchange(edges, width);
  const int ranks = edges.halo->communicator().size();
  for (int slices = 2; slices <= ranks; ++slices) {
    const bool can_count =
        2 * edges.halo->most_own_rows() * slices < std::numeric_limits<NodeId>::max();
    if (ranks % slices == 0 && can_count) problem.groups.push_back(group_size(edges, slices));
  }
  return problem;
}

}  // namespace vicinal
