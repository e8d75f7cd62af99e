#include "cli/options_file.hpp"

#include <sstream>

#include <fmt/format.h>

#include "vicinal/io/text.hpp"
#include "vicinal/io/text_stream.hpp"

namespace vicinal::cli {
namespace {

std::string value_of(const CLI::ConfigItem& item) {
  if (item.inputs.size() == 1) {
    const std::string& value = item.inputs.front();
    return value == "true" ? "yes" : value == "false" ? "no" : value;
  }
  std::string list;
  for (const std::string& input : item.inputs) {
    list += fmt::format(
        input.find(',') < input.size() ? fmt::runtime("{}\"{}\"") : fmt::runtime("{}{}"),
        list.empty() ? "" : ",", input);
  }
  return list.empty() ? "none" : list;
}

}  // namespace

std::vector<std::string> with_options_file(CLI::App& app, std::vector<std::string> arguments) {
  const auto named = [](const std::string& argument) {
    return argument.substr(0, argument.find('='));
  };
  const auto given = std::ranges::find(arguments, "--options", named);
  if (given == arguments.end() || arguments.front() != "train" ||
      (*given == "--options" && given + 1 == arguments.end())) {
    return arguments;
  }
  const Path path = *given == "--options" ? given[1] : given->substr(given->find('=') + 1);
  CLI::App& command = *app.get_subcommand("train");
  std::istringstream text(read_text(path));
  std::vector<std::string> added;
  for (const CLI::ConfigItem& item : CLI::ConfigTOML().from_config(text)) {
    if (item.name == "++" || item.name == "--") continue;  // a section's start or end
    std::string name = "--" + item.name;
    std::ranges::replace(name, '_', '-');
    const CLI::Option* option = command.get_option_no_throw(name);
    if (option == nullptr || name == "--options") {
      fail_in(path, fmt::format("train has no option {}; write lines such as hidden = 64",
                                quote(item.name)));
    }
    const auto is_it = [&](const std::string& argument) {
      CLI::Option* other =
          argument.starts_with("--") ? command.get_option_no_throw(named(argument)) : nullptr;
      return other == option || option->get_excludes().contains(other);
    };
    const std::string value = value_of(item);
    if (std::ranges::any_of(arguments, is_it) ||
        (option->get_expected_min() == 0 && value == "no")) {
      continue;
    }
    added.push_back(fmt::format("{}={}", name, value));
  }
  arguments.insert(arguments.begin() + 1, added.begin(), added.end());
  return arguments;
}

}  // namespace vicinal::cli
