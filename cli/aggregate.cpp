#include <limits>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/gnn/aggregator.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

Tensor widened(const Tensor& sums) {
  Tensor floats = convert(sums, DType::float32);
  if (sums.dtype() == DType::float16 && find_not_finite(floats)) {
    throw InputError(
        "a sum is too large for float16; scale the features down, or use a wider --precision");
  }
  return floats;
}

}  // namespace

Report run(const AggregateCommand& command, Session& session) {
  const Reduce reduce = parse_reduce(command.reduce);
  session.start_job();
  DatasetOptions reading = session.reading(Needs::features);
  reading.labels = LabelUse::unread;
  if (session.speaks()) {
    Outputs(command.graph, reading.files, command.overwrite).check_table(command.out, {".npy"});
  }
  reading.holders = session.processes();
  const Dataset data = read_dataset(command.graph, reading);
  const Index width = features_of(data).columns();

  Tensor output;
  Report report{
      .json = {{"nodes", data.graph.nodes()},
               {"edges", data.graph.edges()},
               {"width", width},
               {"reduce", command.reduce}},
      .text = line("aggregated", fmt::format("{} over {} and {} at width {}", command.reduce,
                                             counted(data.graph.nodes(), "node"),
                                             counted(data.graph.edges(), "edge"), width))};
  session.on_shards(data, [&](DatasetShard& shard) {
    Communicator& communicator = shard.graph.communicator();
    const Context& context = communicator.context();
    Tuning tuning = session.tuning(shard.graph, width);
    tuning.order = VisitOrder::as_given;  // one run would not earn back the search
    Aggregator aggregator(shard.graph, reduce, {tuning, width});
    const SpmmPlan& plan = aggregator.plan();

    communicator.barrier();  // what is free is known once every rank on the GPU has planned
    const Index room = context.on_gpu()
                           ? context.available_bytes(communicator.layout().sharers) / 10 * 9
                           : std::numeric_limits<Index>::max();
    const Aggregator::FromHost sums = aggregator.run_from_host(
        convert(features_of(shard).dense(), storage_of(session.options().precision)), room);
    const Tensor whole = shard.graph.collect(widened(sums.output));
    const Index rows_moved = communicator.sum(plan.rows_moved());
    if (communicator.rank() != 0) return;
    output = whole;
    report += report_devices(communicator);
    report += report_exchange(communicator.size(), plan.tuning(width), rows_moved);
    report +=
        report_features(sums.slice_columns < width ? FeatureForm::streamed : FeatureForm::dense);
  });
  if (!session.speaks()) return {};
  write_rows(command.out, output, data.nodes);
  return report += {{{"out", command.out}}, line("saved", command.out)};
}

}  // namespace vicinal::cli
