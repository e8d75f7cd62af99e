#include "vicinal/graph/formats/edge_table.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include <fmt/format.h>

#include "vicinal/graph/formats/edge_columns.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/io/csv.hpp"
#include "vicinal/io/entry_pool.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// An id that is no row number, and may still be a name.
class StrangeId : public InputError {
 public:
  using InputError::InputError;
};

/// As SNAP and KONECT say it.
bool declares_undirected(const std::string& comment) {
  const std::string words = lower_case(comment) + " ";
  return words == "undirected " || words.starts_with("undirected graph") ||
         words.starts_with("undirected network") || words.starts_with("sym ");
}

/// NetworkX gives an edge without one the weight 1.
float weight_in_dictionary(const Row& row) {
  constexpr std::string_view key = "'weight':";
  std::string_view text = row.field(2);
  if (text.find(key) == std::string_view::npos) return 1;
  text.remove_prefix(text.find(key) + key.size());
  text = trim(text.substr(0, text.find_first_of(",})")));
  if (text.starts_with("np.")) text.remove_prefix(text.find('(') + 1);
  const auto weight = static_cast<float>(parse_real(text).value_or(NAN));
  if (!std::isfinite(weight)) row.reject(2, "the weight", "a finite number such as 0.5");
  return weight;
}

/// One pass over the file.
class EdgeTable {
 public:
  EdgeTable(const Path& path, const Nodes& nodes, const ReadOptions& options)
      : options_(options), table_(path, edge_role(options), options.text) {
    if (table_.columns() == 0) {
      fail_in(path, "the file is empty; for a graph without edges write the header source,target");
    }
    if (table_.first_row_is_doubtful() && nodes.count) {
      const auto is_node = [&](const std::string& id) {
        return row_of(nodes, unguarded(id)).has_value();
      };
      if (std::ranges::none_of(table_.sample().front().cells, is_node) &&
          table_.sample().size() > 1) {
        table_.take_first_row_as_header();
      }
    }
    columns_ = find_edge_columns(table_, options);
  }

  bool has_names() const {
    return holds_words(table_.sample(), columns_.source) ||
           holds_words(table_.sample(), columns_.target);
  }

  /// Gives the highest row.
  Index read_known(const Nodes& nodes) {
    Index highest = -1;
    table_.each_block([&](Row& row) -> Commit {
      std::string spare;
      NodeId most = -1;
      const EntryBuffer edges = read_block(row, [&](Index column, std::string_view what) {
        auto node = nodes.names ? std::nullopt : row_of(nodes, row.digits(column));
        if (!node) node = look_up(nodes, row, column, what, spare);
        most = std::max(most, *node);
        return *node;
      });
      return [&, most, block = edges.block()] {
        highest = std::max<Index>(highest, most);
        edges_.add(block, table_.share_done());
      };
    });
    return highest;
  }

  /// Names are numbered as they come. Each block looks up those that are known by then, and leaves
  /// the others, under negative numbers, to its commit.
  NameIndex read_names() {
    NameIndex names;
    std::shared_mutex growing;
    Index first_uses = 0;
    table_.each_block([&](Row& row) -> Commit {
      std::string spare;
      StringList waiting;
      const std::shared_lock lock(growing);
      const EntryBuffer edges = read_block(row, [&](Index column, std::string_view what) {
        const std::string_view name = read_id(row, column, what, spare);
        if (const auto node = names.find(name)) return *node;
        waiting.push_back(name);
        return static_cast<NodeId>(-waiting.size());
      });
      return [&, edges, waiting = std::move(waiting)] {
        std::unique_lock adding(growing, std::defer_lock);
        if (waiting.size() > 0) adding.lock();
        for (std::size_t e = 0; e < edges.rows().size(); ++e) {
          for (NodeId* end : {&edges.rows()[e], &edges.columns()[e]}) {
            if (*end < 0) *end = names.add(waiting[-*end - 1]);
            first_uses += *end < 2 ? 1 : 0;
          }
        }
        edges_.add(edges.block(), table_.share_done());
      };
    });
    if (table_.first_row_is_doubtful() && first_uses == 2 && edges_.count > 1) {
      table_.ask_about_header();
    }
    check_header(names);
    return names;
  }

  Index edges() const { return edges_.count; }

  Graph graph(Index nodes) && {
    edges_.rows = edges_.columns = nodes;
    const bool is_undirected = std::ranges::any_of(table_.comments(), declares_undirected);
    return {std::move(edges_), is_undirected ? Direction::undirected : options_.direction};
  }

 private:
  EntryBuffer read_block(Row& row, const auto& node_in) {
    EntryBuffer edges = pool_.buffer(count_lines(row.rest()), columns_.weight.has_value());
    while (row.next()) {
      const NodeId source = node_in(columns_.source, "the source");
      const NodeId target = node_in(columns_.target, "the target");
      edges.add(source, target, columns_.weight ? weight_in(row, *columns_.weight) : 1);
    }
    return edges;
  }

  float weight_in(const Row& row, Index column) const {
    if (columns_.weight_is_in_dictionary) return weight_in_dictionary(row);
    return row.real(column, "the weight", options_.allows_infinite_weights);
  }

  NodeId look_up(const Nodes& nodes, const Row& row, Index column, std::string_view what,
                 std::string& spare) const {
    const std::string_view id = read_id(row, column, what, spare);
    if (const auto node = row_of(nodes, id)) return *node;
    throw StrangeId(fmt::format("{} line {}: {}", table_.path().string(), row.line(),
                                id_complaint(nodes, what, id)));
  }

  /// Its names may be those of nodes, as in a flow network; or files were joined end to end.
  void check_header(const NameIndex& names) const {
    const auto source = names.find(table_.name(columns_.source));
    const auto target = names.find(table_.name(columns_.target));
    if (!source || !target || std::ranges::count(options_.text.with_header, "edges") > 0) return;
    fail_in(table_.path(), fmt::format("{} is in its header and among its edges too; remove any "
                                       "second header, or add --header edges or --no-header edges",
                                       quote(table_.name(columns_.source))));
  }

  const ReadOptions& options_;
  Table table_;
  EdgeColumns columns_;
  EntryPool pool_;
  Entries edges_;
};

/// Among numbers, a few words, fractions or small negative numbers are damage rather than names.
std::optional<std::string_view> find_stray(const StringList& names) {
  constexpr Index many_words = 10;
  std::optional<std::string_view> stray;
  Index words = 0;
  for (Index i = 0; i < names.size() && words < many_words; ++i) {
    const std::string_view name = names[i];
    const bool is_hash =
        name.starts_with('-') && name.size() > 6 && kind_of(name.substr(1)) == Kind::digits;
    if (kind_of(name) == Kind::digits || is_hash) continue;
    words += kind_of(name) == Kind::word ? 1 : 0;
    if (!stray) stray = name;
  }
  return words < many_words ? stray : std::nullopt;
}

}  // namespace

Graph read_edge_table(const Path& path, Nodes& nodes, const ReadOptions& options) {
  std::optional<EdgeTable> table(std::in_place, path, nodes, options);
  if (nodes.count) {
    table->read_known(nodes);
    return std::move(*table).graph(*nodes.count);
  }
  const bool starts_with_names = options.ids ? options.ids == Ids::names : table->has_names();
  std::string complaint;
  ReadOptions again = options;
  again.text.observer.on_note = {};
  if (!starts_with_names) {
    try {
      const Index highest = table->read_known(nodes);
      if (options.ids || !are_scattered(highest, table->edges())) {
        nodes.count = highest + 1;
        return std::move(*table).graph(highest + 1);
      }
    } catch (const StrangeId& error) {
      if (options.ids) throw;
      complaint = error.what();
    }
    table.emplace(path, nodes, again);
  }
  NameIndex names = table->read_names();
  if (const auto stray = starts_with_names ? std::nullopt : find_stray(names.names())) {
    if (complaint.find(*stray) != std::string::npos) throw InputError(complaint);
    fail_in(path, fmt::format("its ids are whole numbers, but one is {}; correct it, or add --ids "
                              "names",
                              quote(*stray)));
  }
  const Index count = names.size();
  nodes = nodes_called(std::move(names), Nodes::Order::made_up);
  return std::move(*table).graph(count);
}

}  // namespace vicinal
