// GraphML: one graph, whose nodes may hold graphs of their own as groups.
#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/graph/formats/listed_graph.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/xml.hpp"

namespace vicinal {
namespace {

class GraphmlReader {
 public:
  ListedGraph read(const Tag& root) && {
    if (root.name != "graphml") {
      throw InputError(
          fmt::format("this is XML of {}, which Vicinal does not read; export it as "
                      "GraphML or as a list of edges",
                      quote(root.name)));
    }
    if (std::ranges::count(root.children, "graph", &Tag::name) > 1) {
      throw InputError("it holds several graphs; keep one to a file");
    }
    for (const Tag& key : root.children) {
      if (key.name == "key") read_key(key);
    }
    add_nodes(root.child("graph"));
    add_edges(root.child("graph"));
    graph_.nodes = graph_.ids.size();
    return std::move(graph_);
  }

 private:
  static float weight_in(const Tag& tag) {
    const auto weight = static_cast<float>(parse_real(tag.text).value_or(NAN));
    if (!std::isfinite(weight)) tag.fail("the weight " + quote(tag.text) + " is no finite number");
    return weight;
  }

  static bool is_directed(const Tag& tag, std::string_view attribute, bool otherwise) {
    if (!tag.has(attribute)) return otherwise;
    const std::string word = lower_case(trim(tag[attribute]));
    if (word == "directed" || word == "true" || word == "1") return true;
    if (word == "undirected" || word == "false" || word == "0") return false;
    tag.fail(fmt::format("{} is {}, which is no direction", attribute, quote(word)));
  }

  /// NetworkX gives whole and fractional weights a key each.
  void read_key(const Tag& key) {
    const std::string name = lower_case(key.get("attr.name", key["id"]));
    if (name == "name" && key.get("for") != "edge") name_keys_.insert(key["id"]);
    if (name != "weight" || key.get("for") == "node" || key.get("for") == "graph") return;
    weight_keys_.insert(key["id"]);
    if (const Tag* usual = key.find("default")) usual_weight_ = weight_in(*usual);
  }

  static const Tag* find_data(const Tag& tag, const std::set<std::string, std::less<>>& keys) {
    const auto found = std::ranges::find_if(tag.children, [&](const Tag& data) {
      return data.name == "data" && keys.contains(data.get("key"));
    });
    return found == tag.children.end() ? nullptr : &*found;
  }

  void add_nodes(const Tag& graph) {
    for (const Tag& node : graph.children) {
      if (node.name == "hyperedge") {
        node.fail("an edge must have two ends, and a hyperedge has more");
      }
      if (node.name != "node") continue;
      const Index place = graph_.ids.size();
      const std::string& id = node["id"];
      if (id.empty() || std::ssize(id) > most_name_bytes || graph_.ids.add(id) != place) {
        node.fail(fmt::format("the id {} is empty, too long, or another node's", quote(id)));
      }
      // igraph numbers its nodes n0, n1 and so on, and keeps their names apart.
      const Tag* name = id == fmt::format("n{}", place) ? find_data(node, name_keys_) : nullptr;
      graph_.labels.push_back(name != nullptr ? name->text.substr(0, most_name_bytes) : "");
      if (const Tag* group = node.find("graph")) add_nodes(*group);
    }
  }

  void add_edges(const Tag& graph) {
    if (!graph.has("edgedefault")) graph.fail("the graph has no edgedefault");
    const bool usual = is_directed(graph, "edgedefault", false);
    for (const Tag& tag : graph.children) {
      if (const Tag* group = tag.name == "node" ? tag.find("graph") : nullptr) add_edges(*group);
      if (tag.name != "edge") continue;
      const auto end = [&](std::string_view which) {
        if (const auto node = graph_.ids.find(tag[which])) return *node;
        tag.fail(fmt::format("no node has the id {}", quote(tag[which])));
      };
      const Tag* weight = find_data(tag, weight_keys_);
      graph_.add(end("source"), end("target"),
                 weight != nullptr ? weight_in(*weight) : usual_weight_,
                 is_directed(tag, "directed", usual));
    }
  }

  ListedGraph graph_;
  std::set<std::string, std::less<>> name_keys_;
  std::set<std::string, std::less<>> weight_keys_;
  std::optional<float> usual_weight_;
};

}  // namespace

bool is_graphml(const Path& path) try {
  TextStream stream(path);
  const std::string_view head = stream.peek(0).text;
  return begins_as_xml(head) && head.find("<graphml") != std::string_view::npos;
} catch (const InputError&) {
  return false;  // for the reader of its own format to tell
}

ListedGraph read_graphml(const Path& path, const TextOptions& options) {
  constexpr Index tree_bytes_per_byte = 12;
  const std::string text = read_text(path, options.observer);
  require_host_bytes(tree_bytes_per_byte * std::ssize(text));
  try {
    return GraphmlReader().read(parse_xml(text, "graph"));
  } catch (const InputError& error) {
    fail_in(path, error.what());
  }
}

}  // namespace vicinal
