// The groups of options that commands share. They are inline since CLI11 is slow to compile.
#pragma once

#include <limits>
#include <optional>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "cli/commands.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::cli {

inline CLI::Validator whole_number(Index least, Index most = std::numeric_limits<NodeId>::max()) {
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

inline CLI::Validator any_seed() {
  return whole_number(0, std::numeric_limits<Index>::max());
}

/// An option that leaves its setting alone unless it is given.
template <class T>
CLI::Option* add_optional(CLI::App& parser, const char* name, std::optional<T>& setting,
                          const std::string& description) {
  return parser.add_option_function<T>(
      name, [&setting](const T& value) { setting = value; }, description);
}

/// An option that names a value of an enumeration.
template <class Setting, class Parse>
CLI::Option* add_choice(CLI::App& parser, const char* name, Setting& setting, Parse parse,
                        const std::string& description) {
  return parser.add_option_function<std::string>(
      name, [&setting, parse](const std::string& text) { setting = parse(text); }, description);
}

/// An option's help, after the models that have it.
template <class T>
std::string for_models_with(std::optional<T> Hyperparameters::* setting, std::string_view help) {
  const auto has_it = [&](const ModelType& type) { return (type.defaults.*setting).has_value(); };
  return fmt::format("{}: {}", names_of_models(has_it), help);
}

inline void add_model_options(CLI::App& parser, ModelRequest& model) {
  using All = Hyperparameters;
  All& settings = model.settings;
  const char* group = "Model (each has its own defaults)";
  const auto count = [&](const char* name, std::optional<Index>& setting,
                         const CLI::Validator& range, const std::string& description) {
    add_optional(parser, name, setting, description)->transform(range)->group(group);
  };
  const auto number = [&](const char* name, std::optional<float> All::* setting, const char* help) {
    add_optional(parser, name, settings.*setting, for_models_with(setting, help))->group(group);
  };
  add_choice(parser, "--model", model.type, parse_model_type,
             names_of_models([](const ModelType&) { return true; }, "or"))
      ->default_str("gcn, or as suits the data")
      ->group(group);
  count("--layers", settings.layers, whole_number(1, most_layers), "Depth");
  count("--hidden", settings.hidden, whole_number(1), "Width between layers, of each head");
  count("--heads", settings.heads, whole_number(1),
        for_models_with(&All::heads, "heads of each layer but the last"));
  count("--hops", settings.hops, whole_number(1, most_layers),
        for_models_with(&All::hops, "steps along the edges"));
  count("--blocks", settings.blocks, whole_number(1),
        for_models_with(&All::blocks, "on the diagonal of each relation's matrix"));
  number("--epsilon", &All::epsilon, "a node's own row counts 1 + this");
  number("--alpha", &All::alpha, "fraction of each hop that returns to the start");
  number("--theta", &All::theta, "how far the weights are from the identity");
  add_choice(parser, "--aggregator", settings.aggregator, parse_aggregator,
             for_models_with(&All::aggregator, "mean, sum, max or min"))
      ->group(group);
  parser.add_flag("--residual", model.residual, "Middle layers add their input")->group(group);
  add_choice(parser, "--norm", model.norm, parse_norm, "Between layers: none, layer or batch")
      ->group(group);
  add_choice(parser, "--activation", model.activation, parse_activation, "relu, elu or gelu")
      ->group(group);
  parser.add_flag("--input-map", model.input_map, "A linear map before the layers")->group(group);
  parser.add_flag("--output-map", model.output_map, "One after them")->group(group);
  parser
      .add_flag("--feed-forward", model.feed_forward, "A block of two more after each hidden layer")
      ->group(group);
  parser.add_flag("--jump", model.jump, "Jumping knowledge: an output map that reads every layer")
      ->group(group);
  add_optional(parser, "--dropout", settings.dropout, "Fraction dropped before each layer")
      ->group(group);
}

inline void add_rank_count(CLI::App& parser, SharedOptions& shared, const char* description) {
  parser.add_option("--ranks", shared.ranks, description)
      ->transform(whole_number(1, 1 << 16))
      ->default_str("1")
      ->group("Ranks");
}

inline void add_partition_options(CLI::App& parser, SharedOptions& shared) {
  add_rank_count(parser, shared, "Threads to spread the graph over; mpirun sets its own");
  parser
      .add_option("--partition", shared.partition,
                  "communities, ranges, or a file of each node's rank")
      ->group("Ranks");
}

inline void add_transport_options(CLI::App& parser, SharedOptions& shared) {
  const auto option = [&](const char* name, auto& value, const char* description) {
    return parser.add_option(name, value, description)->group("Ranks");
  };
  option("--transport", shared.transport, "auto, threads, mpi, nccl, nvshmem or nvshmem-get");
  option("--timeout", shared.timeout, "Seconds that a rank may keep the others waiting")
      ->transform(whole_number(1));
  option("--gpu-memory", shared.gpu_memory, "The most that a rank may hold, such as 20GB")
      ->transform(CLI::AsSizeValue(true))
      ->default_str("");
}

inline void add_rank_options(CLI::App& parser, SharedOptions& shared) {
  add_partition_options(parser, shared);
  parser.add_option("--exchange", shared.exchange, "auto, direct, pipelined, bulk or columns")
      ->group("Ranks");
  add_transport_options(parser, shared);

  const auto knob = [&](const char* name, auto& value, Index least, Index most,
                        const char* description) {
    parser.add_option(name, value, description)
        ->transform(whole_number(least, most))
        ->default_str("")
        ->group("Tuning");
  };
  parser.add_flag("--tune", shared.tune, "Choose by timed trials, or as they chose before")
      ->group("Tuning");
  parser.add_option("--tuning-file", shared.tuning_file, "Where --tune keeps its choices")
      ->group("Tuning");
  knob("--chunk", shared.chunk, 1, Chunk::longest, "The most edges in a unit of work");
  knob("--warps", shared.warps, 1, 32, "Warps to a block");
  knob("--pieces", shared.pieces, 1, Tuning::most_pieces, "Pipelined: pieces of the halo");
  knob("--slices", shared.slices, 2, 1 << 16, "Columns: ranks that share their edges");
  knob("--distance", shared.distance, 0, Chunk::longest,
       "Direct: local edges summed during a fetch");
  parser
      .add_option("--granularity", shared.granularity,
                  "Direct: a thread, warp or block fetches a row")
      ->group("Tuning");
}

inline void add_precision(CLI::App& parser, SharedOptions& shared) {
  add_choice(parser, "--precision", shared.precision, parse_precision,
             "fp32, tf32, bf16 or fp16; sums stay fp32")
      ->default_str("fp32")
      ->group("Shared options");
}

inline void add_task(CLI::App& parser, SharedOptions& shared) {
  const auto parse = [](const std::string& name) {
    return name == "auto" ? std::nullopt : std::optional(parse_task(name));
  };
  add_choice(parser, "--task", shared.task, parse, "auto, class, multilabel, regression or link")
      ->default_str("auto");
}

inline void add_read_options(CLI::App& parser, SharedOptions& shared) {
  const char* group = "Files";
  for (const ReadOption& option : read_options()) {
    const auto set = [&](const std::string& value) { set_option(shared.files, option, value); };
    parser.add_option_function<std::string>(std::string("--") + option.name, set, option.help)
        ->group(group);
  }
  parser
      .add_flag("--directed", shared.files.directed,
                "Take edges as listed, where their types, a format's custom or a model would add "
                "reverses")
      ->excludes("--undirected")
      ->group("Shared options");
  parser.add_flag("--mgg-weights", shared.files.mgg_weights, "Read the weights of MGG's binaries")
      ->group(group);
}

inline void add_overwrite(CLI::App& parser, bool& overwrite) {
  parser.add_flag("--overwrite", overwrite, "Replace what an earlier run wrote there");
}

inline void add_profile(CLI::App& parser, ProfileRequest& profile) {
  const char* group = "Profile";
  const auto named = [](const std::string& page) {
    return page.empty() ? "give a name that ends in .html" : "";
  };
  CLI::Option* page = parser
                          .add_option("--profile", profile.page,
                                      "An .html page for each op's place on the roofline")
                          ->check(named)
                          ->group(group);
  parser
      .add_flag("--counters", profile.counters,
                "Measure its FLOPs and bytes with the GPU's counters")
      ->needs(page)
      ->group(group);
  if (parser.get_option_no_throw("--overwrite") == nullptr) {
    add_overwrite(parser, profile.overwrites);
  }
}

inline void add_grid_options(CLI::App& parser, SharedOptions& shared) {
  add_precision(parser, shared);
  parser.get_option("--precision")->description("fp32, or on a GPU fp16");
  add_rank_count(parser, shared, "Threads to spread the slabs over; mpirun sets its own");
  add_transport_options(parser, shared);
  add_profile(parser, shared.profile);
}

}  // namespace vicinal::cli
