// GML: keys and values, of which `graph`, `node` and `edge` hold lists in brackets.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "vicinal/graph/formats/listed_graph.hpp"
#include "vicinal/io/decoder.hpp"
#include "vicinal/io/limits.hpp"

namespace vicinal {
namespace {

/// What an entity such as &amp; or &#233; stands for, given without those two signs; or empty.
std::string meaning_of_entity(std::string_view entity) {
  static const std::map<std::string_view, std::string> named{
      {"lt", "<"}, {"gt", ">"}, {"amp", "&"}, {"quot", "\""}, {"apos", "'"}};
  if (named.contains(entity)) return named.at(entity);
  if (!entity.starts_with('#')) return {};
  const bool is_hex = entity.starts_with("#x");
  std::uint32_t code = 0;
  const auto [stop, error] =
      std::from_chars(entity.begin() + (is_hex ? 2 : 1), entity.end(), code, is_hex ? 16 : 10);
  std::string letter;
  if (stop == entity.end() && code > 0) {
    TextDecoder("UTF-32LE").decode({reinterpret_cast<const char*>(&code), sizeof(code)}, letter);
  }
  return letter;
}

/// A lone & stays as it is.
std::string with_entities_read(std::string_view written) {
  constexpr std::size_t longest = 10;
  std::string text;
  for (std::size_t at = 0; at < written.size(); ++at) {
    const std::size_t size = written[at] == '&' ? written.substr(at, longest).find(';') : longest;
    const std::string meaning =
        size < longest ? meaning_of_entity(written.substr(at + 1, size - 1)) : "";
    text += meaning.empty() ? written.substr(at, 1) : meaning;
    at += meaning.empty() ? 0 : size;
  }
  return text;
}

class GmlReader {
 public:
  GmlReader(const Path& path, const TextOptions& options)
      : path_(path), text_(read_text(path, options.observer)), rest_(text_) {}

  ListedGraph read() && {
    Index graphs = 0;
    for (std::string_view key = next(); !key.empty(); key = next()) {
      if (key != "graph") {
        skip(value());
      } else if (value() == "[" && ++graphs == 1) {
        read_graph();
      } else {
        fail(key, "this is a second graph, or no list; keep one graph to a file");
      }
    }
    if (graphs == 0) fail_in(path_, "it has no 'graph ['; give it one, or another --format");
    for (const Edge& edge : edges_) {
      graph_.add(node_called(edge.source), node_called(edge.target), edge.weight, is_directed_);
    }
    graph_.nodes = graph_.ids.size();
    return std::move(graph_);
  }

 private:
  using Entry = std::map<std::string_view, std::string_view>;

  /// Its nodes, and the graph's direction, may come later.
  struct Edge {
    std::string_view source;
    std::string_view target;
    std::optional<float> weight;
  };

  /// At a part of the text.
  [[noreturn]] void fail(std::string_view at, std::string_view cause) const {
    fail_at(path_,
            1 + count_lines(std::string_view(text_).substr(
                    0, at.begin() - std::string_view(text_).begin())),
            cause);
  }

  /// A word, a bracket or a string with its quotes; empty at the end.
  std::string_view next() {
    const auto take = [&](std::size_t size) {
      const std::string_view taken = rest_.substr(0, size);
      rest_.remove_prefix(taken.size());
      return taken;
    };
    for (take(rest_.find_first_not_of(" \t\r\n")); rest_.starts_with('#');) {
      take(rest_.find_first_of("\r\n"));
      take(rest_.find_first_not_of(" \t\r\n"));
    }
    if (!rest_.starts_with('"')) {
      return take(std::max<std::size_t>(rest_.find_first_of(" \t\r\n[]"), 1));
    }
    const std::size_t close = rest_.find('"', 1);
    if (close == std::string_view::npos) fail(rest_, "a quote is never closed; close it");
    return take(close + 1);
  }

  std::string_view value() {
    const std::string_view word = next();
    if (word.empty()) fail(word, "the file is cut short; copy it again");
    return word;
  }

  void skip(std::string_view first) {
    for (Index depth = first == "[" ? 1 : 0; depth > 0;) {
      const std::string_view word = value();
      depth += (word == "[" ? 1 : 0) - (word == "]" ? 1 : 0);
    }
  }

  /// The plain values of a list that has been opened.
  Entry read_entry() {
    Entry entry;
    for (std::string_view key = value(); key != "]"; key = value()) {
      const std::string_view word = value();
      if (word == "]") fail(key, quote(key) + " has no value; give it one");
      skip(word);
      entry[key] = word.starts_with('"') ? word.substr(1, word.size() - 2) : word;
    }
    return entry;
  }

  void read_graph() {
    for (std::string_view key = value(); key != "]"; key = value()) {
      const std::string_view word = value();
      if (key == "directed") {
        if (word != "0" && word != "1") {
          fail(key, "directed is neither 0 nor 1; write one of those");
        }
        is_directed_ = word == "1";
      } else if (key == "node" && word == "[") {
        add_node(key, read_entry());
      } else if (key == "edge" && word == "[") {
        add_edge(key, read_entry());
      } else {
        skip(word);
      }
    }
  }

  void add_node(std::string_view at, Entry entry) {
    const Index place = graph_.ids.size();
    if (entry["id"].empty() || graph_.ids.add(entry["id"]) != place) {
      fail(at, "this node has no id of its own; give it one");
    }
    const std::string label = with_entities_read(entry[entry.contains("label") ? "label" : "name"]);
    for (const std::string_view name : {entry["id"], std::string_view(label)}) {
      if (is_utf8(name) && std::ssize(name) <= most_name_bytes && name.find('\0') >= name.size()) {
        continue;
      }
      fail(at, fmt::format("{} is not UTF-8 of up to {} bytes; save the file as UTF-8", quote(name),
                           most_name_bytes));
    }
    graph_.labels.push_back(label);
  }

  void add_edge(std::string_view at, Entry entry) {
    if (!entry.contains("source") || !entry.contains("target")) {
      fail(at, "this edge lacks its source or its target; give it both");
    }
    Edge& edge = edges_.emplace_back(Edge{entry["source"], entry["target"], {}});
    const auto weight = entry.find(entry.contains("weight") ? "weight" : "value");
    if (weight == entry.end()) return;
    const auto number = static_cast<float>(parse_real(weight->second).value_or(NAN));
    if (std::isfinite(number)) {
      edge.weight = number;
    } else if (weight->first == "weight") {
      fail(at, fmt::format("the weight is {}; write a finite number", quote(weight->second)));
    }
  }

  NodeId node_called(std::string_view id) const {
    if (const auto node = graph_.ids.find(id)) return *node;
    fail(id, fmt::format("no node has the id {}; add one, or correct the edge", quote(id)));
  }

  const Path& path_;
  std::string text_;
  std::string_view rest_;
  ListedGraph graph_;
  std::vector<Edge> edges_;
  bool is_directed_ = false;
};

}  // namespace

bool starts_as_gml(SampleRows rows) {
  std::string start;
  for (const SampleRow& row : rows.first(std::min<std::size_t>(rows.size(), 6))) {
    if (row.cell(0) == "Creator" || row.cell(0) == "Version") continue;
    for (const std::string& cell : row.cells) start += cell;
  }
  return start.starts_with("graph[");
}

ListedGraph read_gml(const Path& path, const TextOptions& options) {
  return GmlReader(path, options).read();
}

}  // namespace vicinal
