#include "cli/command_line.hpp"

namespace vicinal::cli {

void add_bench(CommandLine& commands) {
  CLI::App& bench = *commands.app.add_subcommand("bench", "Measure speed and memory");
  bench.require_subcommand(0, 1);
  const auto add_graphs = [&](CLI::App& parser, auto& command) {
    parser.add_option("GRAPHS", command.graphs, "Shapes as for generate, or paths");
    parser.add_option("--scale", command.scale, "Times each shape's nodes and edges");
    add_profile(parser, commands.shared.profile);
  };
  auto [sums, aggregate] = commands.add<BenchAggregateCommand>(
      bench, "aggregate", "Time sums over neighbours; on a GPU, against cuSPARSE");
  add_graphs(sums, aggregate);
  add_precision(sums, commands.shared);
  sums.add_option("--widths", aggregate.widths, "Feature widths")
      ->delimiter(',')
      ->transform(whole_number(1));
  sums.add_flag("--ordered", aggregate.orders_ids, "Number the nodes by community beforehand");
  sums.add_flag("--no-blocks", aggregate.without_blocks, "Gather the edges of dense blocks too");
  sums.add_flag("--sample", aggregate.samples, "Check a sample of the rows, and time no baseline");

  const auto add_models = [](CLI::App& parser, auto& command) {
    parser
        .add_option("--models", command.models, "Such as sage-3x128, gat-2x8x8, mgg-gcn or mgg-gin")
        ->delimiter(',');
    parser.add_option("--dropout", command.dropout, "Before each layer, and on attention");
  };
  auto [epochs, epoch] = commands.add<BenchEpochCommand>(bench, "epoch", "Time training epochs");
  add_graphs(epochs, epoch);
  add_models(epochs, epoch);
  epochs.add_option("--edge-width", epoch.edge_width, "Give each edge so many random features")
      ->transform(whole_number(1, 1 << 16));
  epochs.add_option("--every", epoch.every, "Train and score only one node in so many")
      ->transform(whole_number(1, 1 << 30));
  auto* fanout = epochs.add_option("--fanout", epoch.fanout, "Train on samples, such as 15,10,5");
  epochs.add_option("--batch-size", epoch.batch_size, "The seeds of a sampled step")
      ->transform(whole_number(1, 1 << 30))
      ->needs(fanout);
  epochs.add_flag("--steps", epoch.steps, "Time each op too");
  add_precision(epochs, commands.shared);
  add_rank_options(epochs, commands.shared);

  auto [growth, scaling] =
      commands.add<BenchScalingCommand>(bench, "scaling", "Time epochs on 1, 2, 4 ... GPUs");
  add_graphs(growth, scaling);
  add_models(growth, scaling);
  add_precision(growth, commands.shared);
  add_rank_options(growth, commands.shared);

  auto [guess, projection] = commands.add<BenchProjectionCommand>(
      bench, "projection", "Time epochs on one device, and project them to more");
  add_graphs(guess, projection);
  add_models(guess, projection);
  guess.add_option("--ranks", projection.ranks, "Devices to project to")
      ->delimiter(',')
      ->transform(whole_number(2, PeerRows::most_ranks));
  guess.add_option("--per-machine", projection.per_machine, "Devices that need no network")
      ->transform(whole_number(1));
  guess.add_option("--peer-bandwidth", projection.peer_bandwidth, "GB/s into each, in a machine");
  guess.add_option("--network-bandwidth", projection.network_bandwidth,
                   "The same, between machines");
  guess.add_flag("--steps", projection.steps, "Time each op of the lone rank too");
  guess.add_option("--pieces", commands.shared.pieces, "Of the halo")
      ->transform(whole_number(1, Tuning::most_pieces))
      ->default_str("");
  guess
      .add_option("--slices", commands.shared.slices,
                  "Split by columns, in groups of so many ranks")
      ->transform(whole_number(2, PeerRows::most_ranks))
      ->default_str("");
  add_precision(guess, commands.shared);

  const auto add_exchange = [&](auto added) {
    add_graphs(added.parser, added.command);
    added.parser.add_option("--width", added.command.width, "Feature width")
        ->transform(whole_number(1));
    add_rank_options(added.parser, commands.shared);
  };
  add_exchange(commands.add<BenchExchangeCommand>(bench, "exchange",
                                                  "Sweep the ways to exchange rows between ranks"));
  add_exchange(commands.add<BenchOverlapCommand>(
      bench, "overlap", "Time one GPU rank whose peers' rows lie in host memory"));

  auto [grids, fdtd] = commands.add<BenchFdtdCommand>(bench, "fdtd", "Time the steps of a grid");
  grids
      .add_option("WORKS", fdtd.works,
                  "fdtdz, cube, rounding or fdtdz-z; by default the first three")
      ->default_str("");
  grids.add_option("--scale", fdtd.scale, "Times their widths");
  grids.add_option("--steps", fdtd.steps, "Of each run; on a GPU 2000,10000, and otherwise 100")
      ->delimiter(',')
      ->transform(whole_number(1, 1 << 24))
      ->default_str("");
  grids.add_flag("--sweep", fdtd.sweep, "On a GPU, time many shapes of tiles");
  add_grid_options(grids, commands.shared);
  grids.get_option("--precision")
      ->description("fp32 or fp16; by default a GPU runs both")
      ->default_str("")
      ->each([&given = fdtd.has_precision](const std::string&) { given = true; });
}

}  // namespace vicinal::cli
