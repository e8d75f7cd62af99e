// The command line: its options, and the exit status for each way that a command can end.
#include <csignal>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>
#include <new>
#include <optional>

#include <fmt/format.h>

#include "cli/options.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal::cli {
namespace {

template <class Command>
constexpr bool reads_graphs =
    !std::is_same_v<Command, RooflineCommand> && !std::is_same_v<Command, RunCommand> &&
    !std::is_same_v<Command, FdtdCommand> && !std::is_same_v<Command, BenchFdtdCommand>;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "vicinal " VICINAL_VERSION);
    app_.option_defaults()->always_capture_default();
    app_.require_subcommand(0, 1);
    add_train();
    add_predict();
    add_aggregate();
    add_info();
    add_convert();
    add_generate();
    add_run();
    add_fdtd();
    add_roofline();
    add_bench();
  }

  /// Gives the exit status.
  int run(int count, char** arguments) {
    try {
      app_.parse(count, arguments);
      shared_.profile.title = "vicinal";
      for (int i = 1; i < count; ++i) {
        shared_.arguments.append(arguments[i]).push_back('\n');
        shared_.profile.title.append(" ").append(arguments[i]);
      }
      if (!chosen_) {
        fmt::print(stderr, "{}", app_.help());
        return bad_input;
      }
      const Report report = chosen_(session_.emplace(shared_));
      if (session_->speaks()) conclude(report);
      return 0;
    } catch (const CLI::Success& help) {
      return app_.exit(help);
    } catch (const CLI::ParseError& error) {
      return fail(bad_input, fmt::format("{}; see --help", error.what()));
    } catch (const InputError& error) {
      return fail(bad_input, error.what());
    } catch (const std::bad_alloc&) {
      return fail(failure, "the job does not fit in memory; use a smaller graph or model");
    } catch (const std::exception& error) {
      return fail(failure, error.what());
    }
  }

 private:
  int fail(int status, std::string_view message) const {
    return session_ ? session_->fail(status, message) : report_failure(status, message);
  }

  template <class Command>
  struct Added {
    CLI::App& parser;
    Command& command;
  };

  template <class Command>
  Added<Command> add(CLI::App& parent, const char* name, const char* description) {
    CLI::App& parser = *parent.add_subcommand(name, description);
    const auto command = std::make_shared<Command>();
    parser.callback([this, command] {
      if constexpr (requires { command->overwrite; }) {
        shared_.profile.overwrites = command->overwrite;
      }
      chosen_ = [command](Session& session) { return cli::run(*command, session); };
    });
    const char* group = "Shared options";
    parser.add_option("--device", shared_.device, "auto, cpu or cuda")->group(group);
    parser.add_option("--threads", shared_.threads, "CPU threads (0: all)")
        ->transform(whole_number(0, 4096))
        ->group(group);
    parser.add_flag("--json", shared_.json, "Print the report as one JSON object")->group(group);
    if constexpr (reads_graphs<Command>) {
      parser
          .add_flag("--undirected", shared_.undirected,
                    "Add each edge's reverse, and merge repeats")
          ->group(group);
      if constexpr (!std::is_same_v<Command, GenerateCommand>) add_read_options(parser, shared_);
    }
    return {parser, *command};
  }

  void add_train() {
    auto [parser, train] = add<TrainCommand>(app_, "train", "Train a model on labelled nodes");
    parser.add_option("DATASET", train.dataset,
                      "A folder of edges, features, labels and a split, or a .npz");
    add_task(parser, shared_);
    add_choice(parser, "--metric", train.metric, parse_metric,
               "Picks the best epoch: accuracy, f1, roc-auc or rmse");
    add_optional(parser, "--epochs", train.epochs, "Passes over the graph")
        ->transform(whole_number(1))
        ->default_str(std::to_string(TrainOptions().epochs));
    add_optional(parser, "--patience", train.patience,
                 "Stop after this many epochs without a better one")
        ->transform(whole_number(1));
    add_optional(parser, "--rate", train.model.rate, "Adam's learning rate");
    add_optional(parser, "--weight-decay", train.model.weight_decay, "Adam's weight decay");
    add_optional(parser, "--attention-dropout", train.model.attention_dropout,
                 "gat, gatv2: share of coefficients dropped; as --dropout by default");
    parser.add_option("--seed", train.seed, "For weights, dropout and a dealt split")
        ->transform(any_seed());
    parser.add_flag("--normalize-features", train.normalize_features,
                    "Scale each node's features to sum to 1");
    parser.add_option("--out", train.out, "A folder for the model, its metrics and checkpoints");
    parser.add_flag("--resume", train.resume, "Go on from the last checkpoint there");
    add_overwrite(parser, train.overwrite);
    parser
        .add_option("--checkpoint-every", train.checkpoint_every,
                    "Epochs; by default, by the clock")
        ->transform(whole_number(1))
        ->default_str("");
    add_model_options(parser, train.model);
    add_precision(parser, shared_);
    add_rank_options(parser, shared_);
    add_profile(parser, shared_.profile);
  }

  void add_predict() {
    auto [parser, predict] =
        add<PredictCommand>(app_, "predict", "Apply a model to a graph's nodes");
    parser.add_option("DATASET", predict.dataset, "A folder of edges and features, or a .npz");
    parser.add_option("--checkpoint", predict.checkpoint, "A model.safetensors, or its folder")
        ->required();
    parser.add_option("--out", predict.out, "A .csv for a table, or a .npy for all outputs")
        ->required();
    add_overwrite(parser, predict.overwrite);
    parser.add_flag("--embeddings", predict.embeddings, "Write what the last layer reads instead");
    parser.add_flag("--normalize-features", predict.normalize_features,
                    "For a model from PyG; one of ours remembers");
    add_precision(parser, shared_);
    add_rank_options(parser, shared_);
    add_profile(parser, shared_.profile);
  }

  void add_aggregate() {
    auto [parser, aggregate] =
        add<AggregateCommand>(app_, "aggregate", "Reduce each node's neighbours' features");
    parser.add_option("GRAPH", aggregate.graph, "A graph's file, with --features; or a data set");
    parser.add_option("--reduce", aggregate.reduce, "sum, mean, max, min or gcn");
    parser.add_option("--out", aggregate.out, "A .npy for the result")->required();
    add_overwrite(parser, aggregate.overwrite);
    add_precision(parser, shared_);
    add_rank_options(parser, shared_);
    add_profile(parser, shared_.profile);
  }

  void add_info() {
    auto [parser, info] = add<InfoCommand>(app_, "info", "Describe a graph, a data set or a model");
    parser.add_option("PATH", info.path,
                      "A graph's file, a data set, an .onnx file or an IR's .xml");
    add_partition_options(parser, shared_);
    add_task(parser, shared_);
    add_model_options(parser, info.model);
    add_precision(parser, shared_);
  }

  void add_convert() {
    auto [parser, convert] =
        add<ConvertCommand>(app_, "convert", "Write a graph or data set in another format");
    parser.add_option("IN", convert.in, "A graph's file, or a data set's folder")->required();
    parser.add_option("OUT", convert.out,
                      "A folder; or a .csv, .tsv, .txt, .mtx, .graph, .npy or _beg_pos.bin");
    add_choice(parser, "--to", convert.format, parse_graph_format,
               "csv, tsv, snap, mtx, metis, mgg or npy; by default as OUT is named");
    add_overwrite(parser, convert.overwrite);
    add_task(parser, shared_);
  }

  void add_generate() {
    auto [parser, generate] = add<GenerateCommand>(app_, "generate", "Make a synthetic data set");
    parser.add_option("SHAPE", generate.shape, shape_choices)->required();
    parser.add_option("OUT", generate.out, "A new or empty folder")->required();
    add_overwrite(parser, generate.overwrite);
    parser.add_option("--scale", generate.scale, "Times the shape's nodes and edges");
    parser.add_option("--seed", generate.seed, "For all that is drawn")->transform(any_seed());
  }

  void add_run() {
    auto [parser, run] = add<RunCommand>(app_, "run", "Run an ONNX or OpenVINO model");
    parser.add_option("MODEL", run.model, "An .onnx file, or the .xml of an IR")->required();
    parser.add_option("--input", run.inputs, "NAME=FILE.npy, for each of its inputs")
        ->default_str("");
    parser.add_option("--out", run.out, "A folder for a .npy of each output");
    add_overwrite(parser, run.overwrite);
    parser.add_option("--repeat", run.repeat, "Time this many more runs")
        ->transform(whole_number(0, 1 << 24));
    parser.add_option("--mode", run.mode, "latency, or throughput: several requests at once");
    parser.add_option("--streams", run.streams, "Requests at once, in place of the mode's choice")
        ->transform(whole_number(1, 64))
        ->default_str("");
    parser.add_flag("--tune", run.tune, "Time cuDNN's algorithms, and keep the choices");
    add_precision(parser, shared_);
    add_profile(parser, shared_.profile);
  }

  void add_fdtd() {
    auto [parser, fdtd] = add<FdtdCommand>(app_, "fdtd", "Simulate light on a grid");
    parser.add_option("SCENE", fdtd.scene, "A .json of shapes, sources and monitors")->required();
    parser.add_option("--out", fdtd.out, "A folder for arrays, spectra and pictures");
    add_overwrite(parser, fdtd.overwrite);
    add_grid_options(parser, shared_);
  }

  void add_roofline() {
    auto [parser, roofline] =
        add<RooflineCommand>(app_, "roofline", "Measure the machine's ceilings");
    parser.add_option("--out", roofline.out, "An .html page that draws them");
    add_overwrite(parser, roofline.overwrite);
    parser.add_flag("--refresh", roofline.refresh, "Measure them even if they are in the cache");
  }

  void add_bench() {
    CLI::App& bench = *app_.add_subcommand("bench", "Measure speed and memory");
    bench.require_subcommand(0, 1);
    const auto add_graphs = [&](CLI::App& parser, auto& command) {
      parser.add_option("GRAPHS", command.graphs, "Shapes as for generate, or paths");
      parser.add_option("--scale", command.scale, "Times each shape's nodes and edges");
      add_profile(parser, shared_.profile);
    };
    auto [sums, aggregate] = add<BenchAggregateCommand>(
        bench, "aggregate", "Time sums over neighbours; on a GPU, against cuSPARSE");
    add_graphs(sums, aggregate);
    add_precision(sums, shared_);
    sums.add_option("--widths", aggregate.widths, "Feature widths")
        ->delimiter(',')
        ->transform(whole_number(1));

    const char* presets = "Such as sage-3x128, gat-2x8x8, mgg-gcn or mgg-gin";
    auto [epochs, epoch] = add<BenchEpochCommand>(bench, "epoch", "Time training epochs");
    add_graphs(epochs, epoch);
    epochs.add_option("--models", epoch.models, presets)->delimiter(',');
    epochs.add_flag("--steps", epoch.steps, "Time each op too");
    add_precision(epochs, shared_);
    add_rank_options(epochs, shared_);

    auto [growth, scaling] =
        add<BenchScalingCommand>(bench, "scaling", "Time epochs on 1, 2, 4 ... GPUs");
    add_graphs(growth, scaling);
    growth.add_option("--models", scaling.models, presets)->delimiter(',');
    add_precision(growth, shared_);
    add_rank_options(growth, shared_);

    auto [guess, projection] = add<BenchProjectionCommand>(
        bench, "projection", "Time epochs on one device, and project them to more");
    add_graphs(guess, projection);
    guess.add_option("--models", projection.models, presets)->delimiter(',');
    guess.add_option("--ranks", projection.ranks, "Devices to project to")
        ->delimiter(',')
        ->transform(whole_number(2, 1 << 16));
    guess.add_option("--per-machine", projection.per_machine, "Devices that need no network")
        ->transform(whole_number(1));
    add_precision(guess, shared_);

    const auto add_exchange = [&](auto added) {
      add_graphs(added.parser, added.command);
      added.parser.add_option("--width", added.command.width, "Feature width")
          ->transform(whole_number(1));
      add_rank_options(added.parser, shared_);
    };
    add_exchange(add<BenchExchangeCommand>(bench, "exchange",
                                           "Sweep the ways to exchange rows between ranks"));
    add_exchange(add<BenchOverlapCommand>(
        bench, "overlap", "Time one GPU rank whose peers' rows lie in host memory"));

    auto [grids, fdtd] = add<BenchFdtdCommand>(bench, "fdtd", "Time the steps of a grid");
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
    add_grid_options(grids, shared_);
    grids.get_option("--precision")
        ->description("fp32 or fp16; by default a GPU runs both")
        ->default_str("")
        ->each([&given = fdtd.has_precision](const std::string&) { given = true; });
  }

  /// A profile that cannot be written does not take the command's own results with it.
  void conclude(Report report) const {
    const std::exception_ptr failed = attempt([&] { report += session_->finish_profile(); });
    print(report);
    if (failed) std::rethrow_exception(failed);
  }

  void print(const Report& report) const {
    // A path need not be valid UTF-8.
    const auto json = [&] {
      return report.json.dump(2, ' ', false, Json::error_handler_t::replace);
    };
    fmt::print("{}", shared_.json ? json() + "\n" : report.text);
    if (std::fflush(stdout) != 0) throw Error("the report could not be written to standard output");
  }

  CLI::App app_{"Trains and runs graph neural networks on the whole graph.", "vicinal"};
  SharedOptions shared_;
  std::function<Report(Session&)> chosen_;
  std::optional<Session> session_;
};

}  // namespace
}  // namespace vicinal::cli

int main(int count, char** arguments) try {
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file sizes is an error like a full disk
  return vicinal::cli::CommandLine().run(count, arguments);
} catch (const std::exception& error) {
  return vicinal::cli::report_failure(vicinal::cli::failure, error.what());
}
