#include "vicinal/import/rules.hpp"

#include <fmt/format.h>

namespace vicinal::imported {

const Rule* rule_in(const Families& families, std::string_view type) {
  for (const auto& [family, rules] : families) {
    if (const auto found = rules.find(type); found != rules.end()) return &found->second;
  }
  return nullptr;
}

std::string table_of(const Families& families) {
  std::string table = "| family | ops |\n| --- | --- |\n";
  for (const auto& [family, rules] : families) {
    std::string types;
    for (const auto& [type, rule] : rules) types.append(types.empty() ? "" : ", ").append(type);
    table += fmt::format("| {} | {} |\n", family, types);
  }
  return table;
}

}  // namespace vicinal::imported
