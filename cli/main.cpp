// The command line: its options, and the exit status for each way that a command can end.
#include <cstdio>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <new>
#include <optional>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "cli/commands.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::cli {
namespace {

CLI::Validator whole_number(Index least, Index most = std::numeric_limits<NodeId>::max()) {
  const auto check = [=](std::string& text) -> std::string {
    const auto number = parse_integer(text);
    if (!number || *number < least || *number > most) {
      return fmt::format("{} is not a whole number from {} to {}", quote(text), least, most);
    }
    text = std::to_string(*number);  // or 010 would be read as octal
    return {};
  };
  return {check, ""};
}

CLI::Validator any_seed() {
  return whole_number(0, std::numeric_limits<Index>::max());
}

/// An option that leaves its setting alone unless it is given.
template <class T>
CLI::Option* add_optional(CLI::App& parser, const char* name, std::optional<T>& setting,
                          const char* description) {
  return parser.add_option_function<T>(
      name, [&setting](const T& value) { setting = value; }, description);
}

/// An option that names a value of an enumeration.
template <class Setting, class Parse>
CLI::Option* add_choice(CLI::App& parser, const char* name, Setting& setting, Parse parse,
                        const char* description) {
  return parser.add_option_function<std::string>(
      name, [&setting, parse](const std::string& text) { setting = parse(text); }, description);
}

void add_model_options(CLI::App& parser, ModelRequest& model) {
  const char* group = "Model (each kind has its own defaults)";
  const auto count = [&](const char* name, std::optional<Index>& setting,
                         const CLI::Validator& range, const char* description) {
    add_optional(parser, name, setting, description)->transform(range)->group(group);
  };
  add_choice(parser, "--model", model.kind, parse_model_kind,
             "gcn, sage, gin, sgc, tag, gat, gatv2, agnn or appnp")
      ->default_str("gcn")
      ->group(group);
  count("--layers", model.layers, whole_number(1, most_layers), "Depth");
  count("--hidden", model.hidden, whole_number(1), "Width between layers, of each head");
  count("--heads", model.heads, whole_number(1), "gat, gatv2: heads of each layer but the last");
  count("--hops", model.hops, whole_number(1, most_layers),
        "sgc, tag, agnn, appnp: steps along the edges");
  add_optional(parser, "--epsilon", model.epsilon, "gin: a node's own row counts 1 + this")
      ->group(group);
  add_optional(parser, "--alpha", model.alpha, "appnp: share of each hop that returns to the start")
      ->group(group);
  add_choice(parser, "--aggregator", model.aggregator, parse_aggregator,
             "sage: mean, sum, max or min")
      ->group(group);
  parser.add_flag("--residual", model.residual, "Middle layers add their input")->group(group);
  add_choice(parser, "--norm", model.norm, parse_norm, "Between layers: none, layer or batch")
      ->group(group);
  add_optional(parser, "--dropout", model.dropout, "Share dropped before each layer")->group(group);
}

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
    add_bench();
  }

  /// Gives the exit status.
  int run(int count, char** arguments) {
    try {
      app_.parse(count, arguments);
      for (int i = 1; i < count; ++i) shared_.arguments.append(arguments[i]).push_back('\n');
      if (!chosen_) {
        fmt::print(stderr, "{}", app_.help());
        return bad_input;
      }
      const Report report = chosen_(session_.emplace(shared_));
      if (session_->speaks()) print(report);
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
      chosen_ = [command](Session& session) { return cli::run(*command, session); };
    });
    const char* group = "Shared options";
    parser.add_option("--device", shared_.device, "auto, cpu or cuda")->group(group);
    parser.add_option("--threads", shared_.threads, "CPU threads (0: all)")
        ->transform(whole_number(0, 4096))
        ->group(group);
    parser
        .add_flag("--undirected", shared_.undirected, "Add each edge's reverse, and merge repeats")
        ->group(group);
    parser.add_flag("--mgg-weights", shared_.mgg_weights, "Read the weights of MGG's binaries")
        ->group(group);
    parser.add_flag("--json", shared_.json, "Print the report as one JSON object")->group(group);
    return {parser, *command};
  }

  void add_partition_options(CLI::App& parser) {
    const char* group = "Ranks";
    parser
        .add_option("--ranks", shared_.ranks,
                    "Threads to spread the graph over; mpirun sets its own")
        ->transform(whole_number(1, 1 << 16))
        ->default_str("1")
        ->group(group);
    parser
        .add_option("--partition", shared_.partition,
                    "communities, ranges, or a file of each node's rank")
        ->group(group);
  }

  void add_rank_options(CLI::App& parser) {
    add_partition_options(parser);
    const auto option = [&](const char* name, auto& value, const char* description) {
      return parser.add_option(name, value, description)->group("Ranks");
    };
    option("--exchange", shared_.exchange, "auto, direct, pipelined or bulk");
    option("--transport", shared_.transport, "auto, threads, mpi, nccl, nvshmem or nvshmem-get");
    option("--timeout", shared_.timeout, "Seconds that a rank may keep the others waiting")
        ->transform(whole_number(1));
    option("--gpu-memory", shared_.gpu_memory, "The most that a rank may hold, such as 20GB")
        ->transform(CLI::AsSizeValue(true))
        ->default_str("");

    const auto knob = [&](const char* name, auto& value, Index least, Index most,
                          const char* description) {
      parser.add_option(name, value, description)
          ->transform(whole_number(least, most))
          ->default_str("")
          ->group("Tuning");
    };
    parser.add_flag("--tune", shared_.tune, "Choose by timed trials, or as they chose before")
        ->group("Tuning");
    parser.add_option("--tuning-file", shared_.tuning_file, "Where --tune keeps its choices")
        ->group("Tuning");
    knob("--chunk", shared_.chunk, 1, Chunk::longest, "The most edges in a unit of work");
    knob("--warps", shared_.warps, 1, 32, "Warps to a block");
    knob("--pieces", shared_.pieces, 1, Tuning::most_pieces, "Pipelined: pieces of the halo");
    knob("--distance", shared_.distance, 0, Chunk::longest,
         "Direct: local edges summed during a fetch");
    parser
        .add_option("--granularity", shared_.granularity,
                    "Direct: a thread, warp or block fetches a row")
        ->group("Tuning");
  }

  void add_precision(CLI::App& parser) {
    add_choice(parser, "--precision", shared_.precision, parse_precision,
               "fp32, tf32, bf16 or fp16; sums stay fp32")
        ->default_str("fp32")
        ->group("Shared options");
  }

  void add_task(CLI::App& parser) {
    const auto parse = [](const std::string& name) {
      return name == "auto" ? std::nullopt : std::optional(parse_task(name));
    };
    add_choice(parser, "--task", shared_.task, parse, "auto, class, multilabel or regression")
        ->default_str("auto");
  }

  void add_train() {
    auto [parser, train] = add<TrainCommand>(app_, "train", "Train a model on labelled nodes");
    parser.add_option("DATASET", train.dataset, "A folder of edges, features, labels and a split")
        ->required();
    add_task(parser);
    add_choice(parser, "--metric", train.metric, parse_metric,
               "Picks the best epoch: accuracy, f1, roc-auc or rmse");
    parser.add_option("--epochs", train.epochs, "Passes over the graph")
        ->transform(whole_number(1));
    parser
        .add_option("--patience", train.patience,
                    "Stop after this many epochs without a better one")
        ->transform(whole_number(1))
        ->default_str("");
    add_optional(parser, "--rate", train.model.rate, "Adam's learning rate");
    add_optional(parser, "--weight-decay", train.model.weight_decay, "Adam's weight decay");
    add_optional(parser, "--attention-dropout", train.model.attention_dropout,
                 "gat, gatv2: share of coefficients dropped; as --dropout by default");
    parser.add_option("--seed", train.seed, "For weights, dropout and a dealt split")
        ->transform(any_seed());
    parser.add_flag("--normalize-features", train.normalize_features,
                    "Scale each node's features to sum to 1");
    parser.add_option("--out", train.out,
                      "A folder for model.safetensors, metrics.csv and curves.svg");
    parser.add_flag("--overwrite", train.overwrite, "Replace those files if they are there");
    add_model_options(parser, train.model);
    add_precision(parser);
    add_rank_options(parser);
  }

  void add_predict() {
    auto [parser, predict] =
        add<PredictCommand>(app_, "predict", "Apply a model to a graph's nodes");
    parser.add_option("DATASET", predict.dataset, "A folder of edges and features")->required();
    parser.add_option("--checkpoint", predict.checkpoint, "A model.safetensors, or its folder")
        ->required();
    parser.add_option("--out", predict.out, "A .csv for a table, or a .npy for all outputs")
        ->required();
    parser.add_flag("--embeddings", predict.embeddings, "Write what the last layer reads instead");
    parser.add_flag("--normalize-features", predict.normalize_features,
                    "For a model from PyG; one of ours remembers");
    add_precision(parser);
    add_rank_options(parser);
  }

  void add_aggregate() {
    auto [parser, aggregate] =
        add<AggregateCommand>(app_, "aggregate", "Reduce each node's neighbours' features");
    parser.add_option("GRAPH", aggregate.graph, "A graph's file, or a data set's folder")
        ->required();
    parser.add_option("--features", aggregate.features, "A .npy or .mtx, nodes by width")
        ->required();
    parser.add_option("--reduce", aggregate.reduce, "sum, mean, max, min or gcn");
    parser.add_option("--out", aggregate.out, "A .npy for the result")->required();
    add_precision(parser);
    add_rank_options(parser);
  }

  void add_info() {
    auto [parser, info] = add<InfoCommand>(app_, "info", "Describe a graph or a data set");
    parser.add_option("PATH", info.path, "A graph's file, or a data set's folder")->required();
    add_partition_options(parser);
    add_task(parser);
    add_model_options(parser, info.model);
    add_precision(parser);
  }

  void add_convert() {
    auto [parser, convert] =
        add<ConvertCommand>(app_, "convert", "Store a data set for mapping into memory");
    parser.add_option("IN", convert.in, "A graph's file, or a data set's folder")->required();
    parser.add_option("OUT", convert.out, "A new or empty folder")->required();
    add_task(parser);
  }

  void add_generate() {
    auto [parser, generate] = add<GenerateCommand>(app_, "generate", "Make a synthetic data set");
    parser.add_option("SHAPE", generate.shape, "reddit, proteins, products, orkut, arxiv or rmat")
        ->required();
    parser.add_option("OUT", generate.out, "A new or empty folder")->required();
    parser.add_option("--scale", generate.scale, "Times the shape's nodes and edges");
    parser.add_option("--seed", generate.seed, "For all that is drawn")->transform(any_seed());
  }

  void add_bench() {
    CLI::App& bench = *app_.add_subcommand("bench", "Measure speed and memory");
    bench.require_subcommand(0, 1);
    const auto add_graphs = [](CLI::App& parser, auto& command) {
      parser.add_option("GRAPHS", command.graphs, "Shapes as for generate, or paths");
      parser.add_option("--scale", command.scale, "Times each shape's nodes and edges");
    };
    auto [sums, aggregate] = add<BenchAggregateCommand>(
        bench, "aggregate", "Time sums over neighbours; on a GPU, against cuSPARSE");
    add_graphs(sums, aggregate);
    add_precision(sums);
    sums.add_option("--widths", aggregate.widths, "Feature widths")
        ->delimiter(',')
        ->transform(whole_number(1));

    const char* presets = "Such as sage-3x128, gat-2x8x8, mgg-gcn or mgg-gin";
    auto [epochs, epoch] = add<BenchEpochCommand>(bench, "epoch", "Time training epochs");
    add_graphs(epochs, epoch);
    epochs.add_option("--models", epoch.models, presets)->delimiter(',');
    epochs.add_flag("--steps", epoch.steps, "Time each op too");
    add_precision(epochs);
    add_rank_options(epochs);

    auto [growth, scaling] =
        add<BenchScalingCommand>(bench, "scaling", "Time epochs on 1, 2, 4 ... GPUs");
    add_graphs(growth, scaling);
    growth.add_option("--models", scaling.models, presets)->delimiter(',');
    add_precision(growth);
    add_rank_options(growth);

    const auto add_exchange = [&](auto added) {
      add_graphs(added.parser, added.command);
      added.parser.add_option("--width", added.command.width, "Feature width")
          ->transform(whole_number(1));
      add_rank_options(added.parser);
    };
    add_exchange(add<BenchExchangeCommand>(bench, "exchange",
                                           "Sweep the ways to exchange rows between ranks"));
    add_exchange(add<BenchOverlapCommand>(
        bench, "overlap", "Time one GPU rank whose peers' rows lie in host memory"));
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
  return vicinal::cli::CommandLine().run(count, arguments);
} catch (const std::exception& error) {
  return vicinal::cli::report_failure(vicinal::cli::failure, error.what());
}
