#include "vicinal/kernels/topology/tuner.hpp"

#include <algorithm>
#include <vector>

#include "vicinal/comm/trials.hpp"
#include "vicinal/core/stopwatch.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/kernels/spmm/cost.hpp"
#include "vicinal/kernels/spmm/cost_model.hpp"

namespace vicinal {
namespace {

/// The strategies worth timing: one that the model finds far slower would only waste time.
std::vector<Strategy> likely_strategies(const GraphShard& graph, const TopologyOptions& options) {
  if (!graph.incoming().halo || options.tuning.strategy != Strategy::automatic ||
      options.tuning.slices > 0) {
    return {};
  }
  ExchangeProblem problem = describe_with_groups(graph.incoming(), options.width);
  std::vector<double> rates = measure_links(graph.communicator());
  std::erase(rates, 0);  // of each rank to itself
  problem.bandwidth = std::ranges::min(rates);
  const auto predict = [&](Strategy strategy) {
    return predict_seconds(problem, choose_exchange(problem, {.strategy = strategy}));
  };
  std::vector<Strategy> strategies{Strategy::pipelined, Strategy::bulk};
  if (!problem.groups.empty()) strategies.push_back(Strategy::columns);
  if (problem.one_sided && suits_direct(options.tuning)) strategies.push_back(Strategy::direct);
  std::erase_if(strategies, [&](Strategy strategy) {
    return predict(strategy) > 4 * predict(Strategy::automatic);
  });
  return strategies;
}

}  // namespace

double measure_ms(Communicator& communicator, const Work& work, int samples) {
  constexpr double least_sample_ms = 2;
  const auto time = [&](int runs) {
    communicator.barrier();
    return communicator.max(communicator.context().time_ms([&] {
      for (int run = 0; run < runs; ++run) work();
    })) / runs;
  };
  time(1);
  const int runs = 1 + static_cast<int>(least_sample_ms / std::max(time(1), least_sample_ms / 100));
  std::vector<double> times(samples);
  for (double& sample : times) sample = time(runs);
  return median(times);
}

Trial run_trial(const GraphShard& graph, const TopologyOptions& options) {
  Context& context = graph.context();
  const Topology topology(graph, options);
  const SpmmPlan& plan = topology.by(End::target).plan(Reduction::sum);
  const Tensor input = context.zeros(DType::float32, {graph.nodes(), options.width});
  const Tensor output = context.zeros(DType::float32, input.shape());
  const Storage workspace = context.allocate(plan.workspace_bytes({options.width}));
  const Csr& edges = graph.incoming().matrix;
  const Cost cost = spmm_cost({edges.rows, edges.columns, edges.entries(), false}, {options.width});
  const auto sum = [&] {
    const Span span(context, {"aggregate", cost, options.width});
    plan.run({.input = input.matrix(), .output = output.matrix()}, workspace);
  };
  const double milliseconds = measure_ms(graph.communicator(), sum, 3);
  // Ranks may differ in what they chose for their own rows.
  return {graph.communicator().broadcast(plan.tuning(options.width)), milliseconds,
          graph.communicator().sum(plan.rows_moved())};
}

Trial tune(const GraphShard& graph, const TopologyOptions& options) {
  TopologyOptions kept = options;
  Trial best = run_trial(graph, kept);
  const auto attempt = [&]<class Value>(Value Tuning::* field, Value value) {
    if (value == best.tuning.*field) return;
    TopologyOptions changed = kept;
    changed.tuning.*field = value;
    const Trial trial = run_trial(graph, changed);
    // A gain within the noise is no reason to leave the model's choice.
    if (trial.milliseconds > 0.98 * best.milliseconds) return;
    best = trial;
    kept = changed;
  };
  const auto halve_and_double = [&]<class Value>(Value Tuning::* field, Index least, Index most) {
    const Value now = best.tuning.*field;
    if (options.tuning.*field != 0) return;
    if (now / 2 >= least) attempt(field, static_cast<Value>(now / 2));
    if (now <= most / 2) attempt(field, static_cast<Value>(now * 2));
  };

  for (const Strategy strategy : likely_strategies(graph, options)) {
    attempt(&Tuning::strategy, strategy);
  }
  kept.tuning.strategy = best.tuning.strategy;
  const bool direct = best.tuning.strategy == Strategy::direct;
  halve_and_double(&Tuning::chunk_length, 16, Chunk::longest);
  if (best.tuning.strategy == Strategy::pipelined) {
    halve_and_double(&Tuning::pieces, 1, Tuning::most_pieces);
  }
  if (best.tuning.strategy == Strategy::columns && options.tuning.slices == 0) {
    const int ranks = graph.communicator().size();
    for (int slices = 2; slices <= std::min(ranks, 2 * best.tuning.slices); ++slices) {
      if (ranks % slices == 0) attempt(&Tuning::slices, slices);
    }
  }
  if (graph.context().on_gpu()) {
    halve_and_double(&Tuning::block_threads, 32, direct ? 512 : 1024);
    if (direct) halve_and_double(&Tuning::distance, 1, Chunk::longest);
  }
  // Only what was tried is fixed. The rest stays open, for each rank and pass to choose.
  best.tuning = kept.tuning;
  return best;
}

}  // namespace vicinal
