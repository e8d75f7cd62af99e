#include "vicinal/graph/formats/metis.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include <fmt/format.h>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/io/csv.hpp"
#include "vicinal/io/entry_pool.hpp"
#include "vicinal/io/limits.hpp"

namespace vicinal {
namespace {

struct Sizes {
  Index fields = 0;  ///< of this line itself
  Index nodes = 0;
  Index pairs = 0;
  Index node_fields = 0;
  bool has_weights = false;

  Index edge_fields() const { return has_weights ? 2 : 1; }
};

Sizes read_sizes(const Row& row, Index most_bytes) {
  const std::string_view code = row.field(2);
  if (row.size() < 2 || row.size() > 4 || code.size() > 3 ||
      code.find_first_not_of("01") != std::string_view::npos) {
    row.fail(
        "this is not METIS's line of nodes, edges and format; for an edge list add --format "
        "edges");
  }
  const Index flags = std::max<Index>(row.digits(2), 0);
  const Index weights =
      row.size() == 4 ? row.integer(3, "the number of node weights", 0, most_fields) : 1;
  const Sizes sizes{.fields = row.size(),
                    .nodes = row.integer(0, "the node count", 0, most_nodes),
                    .pairs = row.integer(1, "the edge count", 0, Index{1} << 56),
                    .node_fields = flags / 100 + flags / 10 % 10 * weights,
                    .has_weights = flags % 10 == 1};
  if (sizes.nodes == 0 && sizes.pairs > 0) {
    row.fail("it declares edges and no nodes; for an edge list add --format edges");
  }
  if (sizes.nodes + 2 * sizes.pairs > most_bytes) {
    row.fail(
        fmt::format("it declares {} nodes and {} edges, more than its {} can hold; copy it "
                    "again, or for an edge list add --format edges",
                    sizes.nodes, sizes.pairs, format_bytes(most_bytes)));
  }
  return sizes;
}

Index count_words(std::string_view text) {
  const auto is_gap = [](char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; };
  Index words = 0;
  for (std::size_t i = 1; i < text.size(); ++i) {
    words += is_gap(text[i]) && !is_gap(text[i - 1]) ? 1 : 0;
  }
  return words;
}

class MetisReader {
 public:
  MetisReader(const Path& path, const TextOptions& options, Holders holders)
      : stream_(path, options.observer), holders_(std::move(holders)) {
    if (!take_row(stream_, {},
                  [&](const Row& row) { sizes_ = read_sizes(row, stream_.most_bytes()); })) {
      fail_in(path, "the file is empty; fill it or remove it");
    }
    edges_.rows = edges_.columns = sizes_.nodes;
  }

  /// Whether its first lines all have as many fields as the line of sizes, as an edge list's do.
  bool looks_like_table() {
    const auto is_alike = [&](const SampleRow& row) { return row.size() == sizes_.fields; };
    return std::ranges::all_of(sample_of(stream_.peek(0), {}), is_alike);
  }

  /// Whether the sizes are those of a file whose lines are all alike.
  bool fits_table() const {
    return sizes_.pairs > 0 && sizes_.nodes * (sizes_.fields - sizes_.node_fields) ==
                                   2 * sizes_.pairs * sizes_.edge_fields();
  }

  Graph read() && {
    require_host_bytes(8 * (sizes_.nodes + sizes_.pairs / holders_.part().count));
    each_block_of_rows(stream_, {.keeps_blank_lines = true},
                       [&](Row& row) { return read_block(row); });
    // The last line needs no ending, even if it is blank. A loop stands on one line, not two.
    const Index count = holders_->sum(edges_.count);
    if (lines_ + 1 < sizes_.nodes ||
        (count != 2 * sizes_.pairs && count + loops_ != 2 * sizes_.pairs)) {
      fail(fmt::format("it declares {} nodes and {} edges, but holds {} lines and {} edges",
                       sizes_.nodes, sizes_.pairs, lines_, static_cast<double>(count) / 2));
    }
    Graph graph(std::move(edges_), Direction::as_given, holders_);
    if (!graph.symmetric()) fail("not every edge stands on the lines of both its nodes alike");
    return graph;
  }

 private:
  /// Only the commit knows which node a block starts with.
  Commit read_block(Row& row) {
    EntryBuffer edges =
        pool_.buffer(count_words(row.rest()) / sizes_.edge_fields(), sizes_.has_weights);
    NodeId lines = 0;
    NodeId last_filled = -1;
    for (; row.next(); ++lines) {
      if (row.size() == 0) continue;
      last_filled = lines;
      if (row.size() < sizes_.node_fields ||
          (row.size() - sizes_.node_fields) % sizes_.edge_fields() != 0) {
        row.fail(
            "a weight is missing; give every node and edge those that the first line declares");
      }
      for (Index i = 0; i < sizes_.node_fields; ++i) row.real(i, "the node's weight");
      for (Index i = sizes_.node_fields; i < row.size(); i += sizes_.edge_fields()) {
        const auto neighbour =
            static_cast<NodeId>(row.integer(i, "the neighbour", 1, sizes_.nodes) - 1);
        edges.add(lines, neighbour, sizes_.has_weights ? row.real(i + 1, "the weight") : 1);
      }
    }
    return [this, edges, lines, last_filled] {
      if (last_filled >= 0 && lines_ + last_filled >= sizes_.nodes) {
        fail(fmt::format("it has more lines than its {} nodes", sizes_.nodes));
      }
      for (std::size_t e = 0; e < edges.rows().size(); ++e) {
        edges.rows()[e] += static_cast<NodeId>(lines_);
        loops_ += edges.rows()[e] == edges.columns()[e] ? 1 : 0;
      }
      lines_ += lines;
      const FilePart part = holders_.part();
      if (part.number_at(stream_.fraction_done()) == part.number) edges_.add(edges.block());
    };
  }

  [[noreturn]] void fail(std::string_view cause) const {
    fail_in(stream_.path(),
            fmt::format("{}; correct it, or for an edge list add --format edges", cause));
  }

  TextStream stream_;
  Holders holders_;
  Sizes sizes_;
  EntryPool pool_;
  Entries edges_;
  Index lines_ = 0;
  Index loops_ = 0;
};

}  // namespace

Graph read_metis(const Path& path, const TextOptions& options, const Holders& holders) {
  return MetisReader(path, options, holders).read();
}

std::optional<Graph> read_if_metis(const Path& path, const TextOptions& options,
                                   const Holders& holders) {
  try {
    MetisReader reader(path, options, holders);
    const bool looks_like_table = reader.looks_like_table();
    if (looks_like_table && !reader.fits_table()) return std::nullopt;
    Graph graph = std::move(reader).read();
    if (!looks_like_table) return graph;
  } catch (const InputError&) {
    return std::nullopt;
  }
  fail_in(path, "it can be read as an edge list or as METIS; add --format edges or --format metis");
}

void write_metis(OutputFile& file, const Graph& graph) {
  const CsrView rows = view_of(graph.incoming());
  file.write(fmt::format("{} {}{}\n", graph.nodes(),
                         (graph.edges() + statistics(graph).self_loops) / 2,
                         graph.weighted() ? " 1" : ""));
  const Index degree = graph.edges() / std::max<Index>(graph.nodes(), 1);
  write_lines(file, graph.nodes(), degree, [&](Index node, std::string& text) {
    for (Index e = rows.offsets[node]; e < rows.offsets[node + 1]; ++e) {
      fmt::format_to(std::back_inserter(text), "{}{}", e == rows.offsets[node] ? "" : " ",
                     rows.indices[e] + 1);
      if (graph.weighted()) fmt::format_to(std::back_inserter(text), " {:.0f}", rows.value(e));
    }
    text += '\n';
  });
}

}  // namespace vicinal
