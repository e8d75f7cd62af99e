#include "cli/command_line.hpp"

namespace vicinal::cli {
namespace {

void add_train(CommandLine& commands) {
  auto [parser, train] = commands.add<TrainCommand>(
      commands.app, "train", "Train a model on nodes, edges, links or graphs");
  parser.add_option("DATASET", train.dataset,
                    "A folder of edges, features, labels and a split, or a .npz");
  add_task(parser, commands.shared);
  add_choice(parser, "--metric", train.metric, parse_metric,
             "Picks the best epoch: accuracy, f1, roc-auc, pr-auc or rmse; for links also mrr, "
             "hits-at-10, recall-at-20 or ndcg-at-20");
  add_optional(parser, "--positive-class", train.positive_class,
               "The class that F1 and the AUCs are of; by default the rarer of two");
  add_optional(parser, "--class-weights", train.class_weights,
               "In the loss: balanced, or such as 1,10 or fraud=10");
  add_optional(parser, "--epochs", train.epochs, "Passes over the graph")
      ->transform(whole_number(1))
      ->default_str(std::to_string(TrainOptions().epochs));
  add_optional(parser, "--patience", train.patience,
               "Stop after this many epochs without a better one")
      ->transform(whole_number(1));
  add_optional(parser, "--lr,--rate", train.model.settings.lr, "Adam's learning rate");
  add_optional(parser, "--embedding-lr", train.model.settings.embedding_lr,
               "That of learned embeddings, which are then an input map");
  add_optional(parser, "--weight-decay", train.model.settings.weight_decay, "Adam's weight decay");
  add_optional(parser, "--attention-dropout", train.model.settings.attention_dropout,
               names_of_models(drops_attention) +
                   ": fraction of coefficients dropped; as --dropout by default");
  add_choice(parser, "--optimizer", train.is_adamw, names_adamw, "adam or adamw")
      ->default_str("adam");
  add_choice(parser, "--schedule", train.schedule, parse_schedule,
             "Of the learning rate: constant, cosine or linear")
      ->default_str("constant");
  parser.add_option("--warmup", train.warmup, "Epochs in which it rises first")
      ->transform(whole_number(0));
  parser.add_option("--runs", train.runs, "Train with this many seeds, for a mean and a deviation")
      ->transform(whole_number(1));
  parser
      .add_option("--search", train.search,
                  "First try this many settings of the options that are not given")
      ->transform(whole_number(1))
      ->default_str("");
  parser.add_option("--options", "A TOML file of further options, such as hidden = 64");
  const char* tasks = "Links and graphs";
  add_choice(parser, "--decoder", train.decoder, parse_decoder,
             "dot, or for several relations distmult")
      ->group(tasks);
  add_choice(parser, "--link-loss", train.link_loss, parse_link_loss,
             "logistic, or for rankings softmax")
      ->group(tasks);
  add_optional(parser, "--negatives", train.negatives, "Drawn for each link in each epoch")
      ->transform(whole_number(1, 4096))
      ->group(tasks);
  add_choice(parser, "--fanout", train.fanouts, runs::parse_fanouts,
             "Train on samples: the neighbours in each hop, such as 15,10,5")
      ->group(tasks);
  add_optional(parser, "--batch-size", train.batch_size,
               "Graphs in a step, or seeds in a sampled one")
      ->transform(whole_number(1))
      ->default_str("128 or 1024")
      ->group(tasks);
  add_choice(parser, "--pooling", train.model.pooling, parse_pooling,
             "Of a graph's nodes: mean, sum or max")
      ->default_str("mean")
      ->group(tasks);
  parser.add_option("--seed", train.seed, "For weights, dropout and a random split")
      ->transform(any_seed());
  parser.add_flag("--normalize-features", train.normalize_features,
                  "Scale each node's features to sum to 1");
  add_choice(parser, "--scale-features", train.scale_features, parse_scaling,
             "Standardise columns: yes, no, or auto for those that are far from 1")
      ->default_str("auto");
  parser.add_option("--out", train.out, "A folder for the model, its metrics and checkpoints");
  parser.add_flag("--resume", train.resume, "Go on from the last checkpoint there");
  add_overwrite(parser, train.overwrite);
  parser
      .add_option("--checkpoint-every", train.checkpoint_every, "Epochs; by default, by the clock")
      ->transform(whole_number(1))
      ->default_str("");
  add_model_options(parser, train.model);
  add_precision(parser, commands.shared);
  add_rank_options(parser, commands.shared);
  add_profile(parser, commands.shared.profile);
}

void add_predict(CommandLine& commands) {
  auto [parser, predict] =
      commands.add<PredictCommand>(commands.app, "predict", "Apply a model to a data set");
  parser.add_option("DATASET", predict.dataset, "A folder of edges and features, or a .npz");
  parser.add_option("--checkpoint", predict.checkpoint, "A model.safetensors, or its folder")
      ->required();
  parser
      .add_option("--out", predict.out,
                  "A .csv, .parquet or .arrow for a table, or a .npy for all outputs")
      ->required();
  add_overwrite(parser, predict.overwrite);
  parser.add_option("--nodes", predict.nodes, "A list of the nodes to predict, in place of all");
  parser.add_option("--pairs", predict.pairs, "Links: a table of sources and targets to score");
  parser.add_option("--top", predict.top, "Links: each node's best new ones")
      ->transform(whole_number(1, 1 << 16))
      ->default_str("");
  parser.add_flag("--embeddings", predict.embeddings, "Write what the last layer reads instead");
  parser.add_flag("--normalize-features", predict.normalize_features,
                  "For a model from PyG; one of ours remembers");
  add_precision(parser, commands.shared);
  add_rank_options(parser, commands.shared);
  add_profile(parser, commands.shared.profile);
}

void add_aggregate(CommandLine& commands) {
  auto [parser, aggregate] = commands.add<AggregateCommand>(
      commands.app, "aggregate", "Reduce each node's neighbours' features");
  parser.add_option("GRAPH", aggregate.graph, "A graph's file, with --features; or a data set");
  parser.add_option("--reduce", aggregate.reduce, "sum, mean, max, min or gcn");
  parser.add_option("--out", aggregate.out, "A .npy for the result")->required();
  add_overwrite(parser, aggregate.overwrite);
  add_precision(parser, commands.shared);
  add_rank_options(parser, commands.shared);
  add_profile(parser, commands.shared.profile);
}

void add_info(CommandLine& commands) {
  auto [parser, info] =
      commands.add<InfoCommand>(commands.app, "info", "Describe a graph, a data set or a model");
  parser.add_option("PATH", info.path, "A graph's file, a data set, an .onnx file or an IR's .xml");
  add_partition_options(parser, commands.shared);
  add_task(parser, commands.shared);
  add_model_options(parser, info.model);
  add_precision(parser, commands.shared);
}

void add_convert(CommandLine& commands) {
  auto [parser, convert] = commands.add<ConvertCommand>(
      commands.app, "convert", "Write a graph or data set in another format");
  parser.add_option("IN", convert.in, "A graph's file, or a data set's folder")->required();
  parser.add_option(
      "OUT", convert.out,
      "A folder; or a .csv, .tsv, .txt, .parquet, .arrow, .mtx, .graph, .npy or _beg_pos.bin");
  add_choice(parser, "--to", convert.format, parse_graph_format,
             "csv, tsv, parquet, arrow, snap, mtx, metis, mgg or npy; by default as OUT is named");
  add_overwrite(parser, convert.overwrite);
  add_task(parser, commands.shared);
}

void add_generate(CommandLine& commands) {
  auto [parser, generate] =
      commands.add<GenerateCommand>(commands.app, "generate", "Make a synthetic data set");
  parser.add_option("SHAPE", generate.shape, shape_choices)->required();
  parser.add_option("OUT", generate.out, "A new or empty folder")->required();
  add_overwrite(parser, generate.overwrite);
  parser.add_option("--scale", generate.scale, "Times the shape's nodes and edges");
  parser.add_option("--seed", generate.seed, "For all that is drawn")->transform(any_seed());
}

void add_run(CommandLine& commands) {
  auto [parser, run] =
      commands.add<RunCommand>(commands.app, "run", "Run an ONNX or OpenVINO model");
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
  add_precision(parser, commands.shared);
  add_profile(parser, commands.shared.profile);
}

void add_fdtd(CommandLine& commands) {
  auto [parser, fdtd] = commands.add<FdtdCommand>(commands.app, "fdtd", "Simulate light on a grid");
  parser.add_option("SCENE", fdtd.scene, "A .json of shapes, sources and monitors")->required();
  parser.add_option("--out", fdtd.out, "A folder for arrays, spectra and pictures");
  add_overwrite(parser, fdtd.overwrite);
  add_grid_options(parser, commands.shared);
}

void add_roofline(CommandLine& commands) {
  auto [parser, roofline] =
      commands.add<RooflineCommand>(commands.app, "roofline", "Measure the machine's ceilings");
  parser.add_option("--out", roofline.out, "An .html page that draws them");
  add_overwrite(parser, roofline.overwrite);
  parser.add_flag("--refresh", roofline.refresh, "Measure them even if they are in the cache");
}

void add_doctor(CommandLine& commands) {
  CLI::App& parser = commands
                         .add<DoctorCommand>(commands.app, "doctor",
                                             "Try the links between ranks, and a small run on them")
                         .parser;
  add_rank_count(
      parser, commands.shared,
      "Threads to try (default: one for each GPU, and at least two); mpirun sets its own");
  add_transport_options(parser, commands.shared);
}

}  // namespace

CommandLine::CommandLine() {
  app.set_version_flag("--version", "vicinal " VICINAL_VERSION);
  app.option_defaults()->always_capture_default();
  app.require_subcommand(0, 1);
  add_train(*this);
  add_predict(*this);
  add_aggregate(*this);
  add_info(*this);
  add_convert(*this);
  add_generate(*this);
  add_run(*this);
  add_fdtd(*this);
  add_roofline(*this);
  add_doctor(*this);
  add_bench(*this);
}

}  // namespace vicinal::cli
