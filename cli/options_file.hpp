#pragma once

#include <string>
#include <vector>

#include <CLI/CLI.hpp>

namespace vicinal::cli {

/// The arguments, with the options of any --options FILE that they do not give themselves.
std::vector<std::string> with_options_file(CLI::App& app, std::vector<std::string> arguments);

}  // namespace vicinal::cli
