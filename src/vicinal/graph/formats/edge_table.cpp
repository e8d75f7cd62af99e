#include "vicinal/graph/formats/edge_table.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/formats/count_line.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/graph/formats/together.hpp"
#include "vicinal/io/csv.hpp"
#include "vicinal/io/entry_pool.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

[[noreturn]] void refuse_as_number() {
  throw StrangeId("");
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

/// Of some weights that follow each other.
struct WeightRun {
  bool are_whole = true;
  bool rise = true;
  float least = INFINITY;
  float most = -INFINITY;

  static WeightRun joined(WeightRun a, WeightRun b) {
    return {a.are_whole && b.are_whole, a.rise && b.rise && b.least >= a.most,
            std::min(a.least, b.least), std::max(a.most, b.most)};
  }
};

/// Whole numbers may as well be types, times or ids; and so may large ones, and ones that rise.
bool look_like_weights(const Holders& holders, const Entries& edges) {
  constexpr float largest = 1000;
  WeightRun own;
  for (const EntryBlock& block : edges.blocks) {
    for (const float value : block.values) {
      own = WeightRun::joined(own, {value == std::floor(value), true, value, value});
    }
  }
  const auto [are_whole, rise, least, most] = holders->combine(own, WeightRun::joined);
  const bool are_few = holders->sum(edges.count) < 16;
  return least >= most || (!are_whole && (!rise || are_few) && most <= largest);
}

/// Gives each end the number that `renumber` makes of its own.
void renumber_ends(const EntryBuffer& edges, const auto& renumber) {
  for (std::size_t e = 0; e < edges.rows().size(); ++e) {
    for (NodeId* end : {&edges.rows()[e], &edges.columns()[e]}) *end = renumber(*end);
  }
}

/// Of some rows.
struct Listing {
  std::vector<Index> lines;  ///< of each edge, if the edges are to be listed
  Index dropped = 0;
};

/// One pass over the file.
class EdgeTable {
 public:
  EdgeTable(const Path& path, const Nodes& nodes, const ReadOptions& options, Reading* reading)
      : options_(options),
        reading_(reading),
        holders_(reading == nullptr ? Holders() : reading->holders),
        table_(path, edge_role(options), options.text),
        comments_(read_edge_comments(table_)) {
    if (table_.columns() == 0) {
      fail_in(path, "the file is empty; for a graph without edges write the header source,target");
    }
    if (table_.first_row_is_ambiguous() && table_.sample().size() > 1) {
      const std::vector<std::string> first = table_.sample().front().cells;
      const auto is_node = [&](const std::string& id) {
        return row_of(nodes, unguarded(id)).has_value();
      };
      if (nodes.count ? std::ranges::none_of(first, is_node)
                      : std::ranges::all_of(first, is_named_like_id)) {
        table_.take_first_row_as_header();
        took_header_ = true;
      }
    }
    if (const auto count = comments_.edges ? std::nullopt : nodes_in_count_line(table_, options)) {
      note(fmt::format("line {} is taken for the counts of nodes and edges",
                       table_.sample().front().line));
      table_.skip_first_row();
      comments_.nodes = count;
    }
    columns_ = find_edge_columns(table_, comments_, options);
    if (comments_.is_bipartite && !comments_.targets) {
      const EdgeExtent extent = measure_edges(path, options);
      comments_.nodes = std::clamp<Index>(extent.highest_source, 0, most_nodes);
      comments_.targets = std::clamp<Index>(extent.highest_target, 0, most_nodes);
    }
  }

  const Table& table() const { return table_; }
  const EdgeComments& comments() const { return comments_; }
  const EdgeColumns& columns() const { return columns_; }

  /// Neo4j's two ends may draw on two sets of ids.
  bool has_two_id_spaces() const { return id_space(columns_.source) != id_space(columns_.target); }

  bool has_names() const {
    return holds_words(table_.sample(), columns_.source) ||
           holds_words(table_.sample(), columns_.target) || has_two_id_spaces();
  }

  /// Gives the highest row.
  Index read_known(const Nodes& nodes) {
    // While the nodes are not counted, their ids may still turn out to be names.
    const bool minds_zeros = !nodes.count && !options_.ids;
    const Index first = nodes.first;
    const Index plain_ids =
        nodes.names || comments_.is_bipartite ? 0 : nodes.count.value_or(most_nodes);
    Index highest = -1;
    each_block([&](Row& row) -> Commit {
      std::string spare;
      NodeId most = -1;
      const auto node_in = [&](Index column, std::string_view what) __attribute__((always_inline)) {
        if (minds_zeros && has_leading_zero(row.field(column))) refuse_as_number();
        const Index place = row.digits(column) - first;
        const NodeId node = place >= 0 && place < plain_ids
                                ? static_cast<NodeId>(place)
                                : look_up(nodes, row, column, what, spare);
        most = std::max(most, node);
        return node;
      };
      Listing listing;
      const EntryBuffer edges = read_block(row, &nodes, listing, node_in);
      return [&, most, block = edges.block(), listing = std::move(listing)] {
        highest = std::max<Index>(highest, most);
        add(block, listing);
      };
    });
    return holders_->max(highest);
  }

  /// Names are numbered as they come. Each block looks up those that are known by then, and leaves
  /// the others, under negative numbers, to its commit.
  NameIndex read_names() {
    NameIndex names;
    std::shared_mutex growing;
    std::vector<EntryBuffer> buffers;
    const bool adds_space = has_two_id_spaces();
    each_block([&](Row& row) -> Commit {
      std::string spare;
      StringList waiting;
      const std::shared_lock lock(growing);
      Listing listing;
      const EntryBuffer edges =
          read_block(row, nullptr, listing, [&](Index column, std::string_view what) {
            std::string_view name = read_id(row, column, what, spare);
            if (adds_space) name = spare = fmt::format("{}:{}", id_space(column), name);
            if (const auto node = names.find(name)) return *node;
            waiting.push_back(name);
            return static_cast<NodeId>(-waiting.size());
          });
      return [&, edges, waiting = std::move(waiting), listing = std::move(listing)] {
        std::unique_lock adding(growing, std::defer_lock);
        if (waiting.size() > 0) adding.lock();
        renumber_ends(edges,
                      [&](NodeId end) { return end < 0 ? names.add(waiting[-end - 1]) : end; });
        add(buffers.emplace_back(edges).block(), listing);
      };
    });
    std::vector<NodeId> numbers;
    names = merge_names(holders_, std::move(names), numbers);
    parallel_for(numbers.empty() ? 0 : std::ssize(buffers), 1, [&](Index i) {
      renumber_ends(buffers[i], [&](NodeId end) { return numbers[end]; });
    });
    if (table_.first_row_is_ambiguous() && edges() > 1 && uses_of_first_two() == 2) {
      table_.ask_about_header();
    }
    check_header(names);
    require_one_spelling(table_.path(), names.names());
    return names;
  }

  Index edges() const { return holders_->sum(edges_.count); }

  /// Once, since it takes the edges.
  Graph graph(Index nodes) {
    reading_->dropped_edges = holders_->sum(listing_.dropped);
    // Some count an undirected edge once each way.
    if (const Index declared = comments_.edges.value_or(0),
        rows = edges() + reading_->dropped_edges;
        rows < declared && 2 * rows != declared) {
      fail_in(table_.path(), fmt::format("it declares {} edges but holds {}; copy it again, or "
                                         "correct the comment that counts them",
                                         declared, edges()));
    }
    if (columns_.weight_is_guessed && !look_like_weights(holders_, edges_)) {
      ask_about_weights(table_, columns_.weight.value_or(0));
    }
    edges_.rows = edges_.columns = nodes;
    if (reading_->lists_edges) {
      reading_->listed = concatenate(holders_, edges_);
      reading_->edge_file = {table_.path(), edge_role(options_),
                             columns_,      table_.has_header(),
                             took_header_,  holders_->concatenate(std::move(listing_.lines)),
                             holders_};
    }
    return {std::move(edges_), comments_.is_undirected ? Direction::undirected : options_.direction,
            holders_};
  }

 private:
  void each_block(const std::function<Commit(Row&)>& parse) {
    read_together(holders_, [&] { table_.each_block(columns_.read(), parse, holders_.part()); });
  }

  Index uses_of_first_two() const {
    const auto is_early = [](NodeId node) { return node < 2; };
    Index uses = 0;
    for (const EntryBlock& block : edges_.blocks) {
      uses += std::ranges::count_if(block.rows, is_early) +
              std::ranges::count_if(block.columns, is_early);
    }
    return holders_->sum(uses);
  }

  void note(const std::string& words) const { options_.text.observer.note(table_.path(), words); }

  std::string_view id_space(Index column) const { return id_space_of(table_.name(column)); }

  void add(const EntryBlock& edges, const Listing& listing) {
    edges_.add(edges, table_.fraction_done());
    listing_.lines.insert(listing_.lines.end(), listing.lines.begin(), listing.lines.end());
    listing_.dropped += listing.dropped;
  }

  /// Where the nodes are `known`, a row of totals is seen to be none of theirs.
  EntryBuffer read_block(Row& row, const Nodes* known, Listing& listing, const auto& node_in) {
    EntryBuffer edges = pool_.buffer(row.most_rows_left() * (columns_.direction ? 2 : 1),
                                     columns_.weight.has_value());
    while (row.next()) {
      if (row.digits(0) < 0 && known != nullptr && is_total(row.field(0)) &&
          !row_of(*known, row.field(0))) {
        continue;
      }
      const NodeId source = node_in(columns_.source, "the source");
      const NodeId target = node_in(columns_.target, "the target");
      if (known != nullptr && (source < 0 || target < 0)) {
        ++listing.dropped;
        continue;
      }
      const float weight = columns_.weight ? weight_in(row, *columns_.weight) : 1;
      edges.add(source, target, weight);
      if (reading_->lists_edges) listing.lines.push_back(row.line());
      if (columns_.direction && is_mirrored(row, *columns_.direction)) {
        edges.add(target, source, weight);
        if (reading_->lists_edges) listing.lines.push_back(row.line());
      }
    }
    return edges;
  }

  bool is_mirrored(const Row& row, Index column) const {
    const auto direction = parse_edge_type(row.field(column));
    if (!direction) row.reject(column, "the type", "Directed or Undirected");
    return direction == Direction::undirected &&
           row.field(columns_.source) != row.field(columns_.target);
  }

  float weight_in(const Row& row, Index column) const {
    if (columns_.weight_is_in_dictionary) return weight_in_dictionary(row);
    return row.real(column, "the weight", options_.allows_infinite_weights);
  }

  NodeId look_up(const Nodes& nodes, const Row& row, Index column, std::string_view what,
                 std::string& spare) const {
    std::string_view id = read_id(row, column, what, spare);
    if (comments_.is_bipartite) {
      // The second side's numbers follow the first's.
      const Index sources = comments_.nodes.value_or(0);
      id = spare = std::to_string(
          column == columns_.source
              ? row.integer(column, what, 1, sources)
              : sources + row.integer(column, what, 1, comments_.targets.value_or(0)));
    }
    if (const auto node = row_of(nodes, id)) return *node;
    if (nodes.count && options_.drops_unknown_edges) return -1;
    throw StrangeId(fmt::format("{}: {}{}", place_in(table_.path(), row.line()),
                                id_complaint(nodes, what, id),
                                nodes.count ? "; --unknown-edges drop leaves such edges out" : ""));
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

  ReadOptions options_;
  Reading* reading_;  ///< null for a look at the first rows
  Holders holders_;
  Table table_;
  EdgeComments comments_;
  EdgeColumns columns_;
  EntryPool pool_;
  Entries edges_;
  Listing listing_;
  bool took_header_ = false;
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

void take_konects_nodes(const Path& path, const EdgeComments& comments, Reading& reading) {
  const bool has_own_ids = reading.knows_first_id;
  reading.count_from_1();
  if (!comments.nodes || !comments.edges || (has_own_ids && reading.nodes.count)) return;
  const Index second_side = comments.is_bipartite ? comments.targets.value_or(0) : 0;
  count_rows(reading.nodes, path, *comments.nodes + second_side, "nodes");
}

/// Where no other file has counted the nodes.
Graph read_with_nodes(std::unique_ptr<EdgeTable>& table, Reading& reading) {
  Nodes& nodes = reading.nodes;
  const ReadOptions& options = reading.options;
  const Path path = table->table().path();
  const bool starts_with_names = options.ids ? options.ids == Ids::names : table->has_names();
  std::string complaint;
  ReadOptions again = options;
  again.text.observer.on_note = {};
  if (!starts_with_names) {
    try {
      const Index highest = table->read_known(nodes);
      // A count that the ids do not fit is of those that occur.
      const Index declared = table->comments().is_konect ? 0 : table->comments().nodes.value_or(0);
      nodes.is_open = declared <= highest;
      if (options.ids || !nodes.is_open || !are_scattered(highest, table->edges())) {
        nodes.count = std::max(highest + 1, declared);
        return table->graph(*nodes.count);
      }
    } catch (const StrangeId& error) {
      if (options.ids) throw;
      complaint = error.what();
    }
    table.reset();
    table = std::make_unique<EdgeTable>(path, nodes, again, &reading);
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
  nodes.is_open = true;
  return table->graph(count);
}

}  // namespace

Graph read_edge_table(const Path& path, Reading& reading) {
  Nodes& nodes = reading.nodes;
  auto table = std::make_unique<EdgeTable>(path, nodes, reading.options, &reading);
  Schema& schema = reading.schema;
  schema.source = column_of(table->table(), table->columns().source);
  schema.target = column_of(table->table(), table->columns().target);
  schema.weight = column_of(table->table(), table->columns().weight);
  schema.relation = column_of(table->table(), table->columns().relation);
  schema.edge_table_width = table->table().columns();
  if (table->comments().is_konect) take_konects_nodes(path, table->comments(), reading);
  if (nodes.count && table->has_two_id_spaces()) {
    fail_in(path,
            "its ends are of two types of node, and the nodes' table is of one; give all "
            "nodes ids of one space");
  }
  if (nodes.count) table->read_known(nodes);
  Graph graph = nodes.count ? table->graph(*nodes.count) : read_with_nodes(table, reading);
  refuse_numbered_header(table->table(), graph, nodes, reading.options);
  if (graph.edges() > 0 && !reading.knows_first_id) reading.saw_ids(path, has_edge(graph, 0));
  return graph;
}

StringList first_ids_in_edge_table(const Path& path, ReadOptions options) {
  options.text.observer = {};
  const EdgeTable edges(path, {}, options, nullptr);
  StringList ids;
  for (const SampleRow& row : edges.table().sample()) {
    ids.push_back(unguarded(row.cell(edges.columns().source)));
    ids.push_back(unguarded(row.cell(edges.columns().target)));
  }
  return ids;
}

}  // namespace vicinal
