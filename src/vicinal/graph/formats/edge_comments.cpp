#include "vicinal/graph/formats/edge_comments.hpp"

#include "vicinal/io/limits.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

SampleRow words_of(const std::string& comment) {
  const std::string line = lower_case(comment) + "\n";
  const std::vector<SampleRow> rows = sample_of({line}, {});
  return rows.empty() ? SampleRow() : rows.front();
}

std::optional<Index> count_at(const SampleRow& words, Index place, Index most = most_nodes) {
  const Index count = parse_integer(words.cell(place)).value_or(-1);
  return count >= 0 && count <= most ? std::optional(count) : std::nullopt;
}

constexpr Index most_declared_edges = Index{1} << 56;

}  // namespace

EdgeComments read_edge_comments(const Table& table) {
  EdgeComments found;
  for (const std::string& comment : table.comments()) {
    const SampleRow words = words_of(comment);
    const std::string_view first = words.cell(0);
    const std::string_view second = words.cell(1);
    if (first == "undirected") {
      found.is_undirected |=
          second.empty() || second.starts_with("graph") || second.starts_with("network");
    } else if (first == "sym" || first == "asym" || first == "bip") {
      if (second == "dynamic") {
        fail_in(table.path(), "its edges are added and removed over time; list those that remain");
      }
      found = {first != "asym", true, first == "bip", second != "unweighted"};
    } else if (found.is_konect && !found.edges && words.count(Kind::digits) == words.size()) {
      found.edges = count_at(words, 0, most_declared_edges);
      found.nodes = count_at(words, 1);
      found.targets = count_at(words, 2);
    } else if (first == "nodes:" && words.cell(2) == "edges:") {
      found.nodes = count_at(words, 1);
      found.edges = count_at(words, 3, most_declared_edges);
    }
  }
  return found;
}

}  // namespace vicinal
