#pragma once

#include <functional>
#include <memory>

#include "cli/options.hpp"

namespace vicinal::cli {

template <class Command>
constexpr bool reads_graphs =
    !std::is_same_v<Command, RooflineCommand> && !std::is_same_v<Command, RunCommand> &&
    !std::is_same_v<Command, FdtdCommand> && !std::is_same_v<Command, BenchFdtdCommand> &&
    !std::is_same_v<Command, DoctorCommand>;

/// The commands and their options. Parsing `app` fills in `shared` and `chosen`.
struct CommandLine {
  CommandLine();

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
        shared.profile.overwrites = command->overwrite;
      }
      chosen = [command](Session& session) { return cli::run(*command, session); };
    });
    const char* group = "Shared options";
    parser.add_option("--device", shared.device, "auto, cpu or cuda")->group(group);
    parser.add_option("--threads", shared.threads, "CPU threads (0: all)")
        ->transform(whole_number(0, 4096))
        ->group(group);
    parser.add_flag("--json", shared.json, "Print the report as one JSON object")->group(group);
    if constexpr (reads_graphs<Command>) {
      parser
          .add_flag("--undirected", shared.undirected, "Add each edge's reverse, and merge repeats")
          ->group(group);
      if constexpr (!std::is_same_v<Command, GenerateCommand>) add_read_options(parser, shared);
    }
    return {parser, *command};
  }

  CLI::App app{"Trains and runs graph neural networks on the whole graph.", "vicinal"};
  SharedOptions shared;
  std::function<Report(Session&)> chosen;
};

void add_bench(CommandLine& commands);

}  // namespace vicinal::cli
