// Pajek's .net: *Vertices and their count, and then sections of arcs and edges, with ids from 1.
#include <cstdint>
#include <map>

#include <fmt/format.h>

#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/listed_graph.hpp"

namespace vicinal {
namespace {

class PajekReader {
 public:
  void read(const Row& row) {
    if (row.field(0).starts_with('*')) return start_section(row);
    if (section_ == Section::none) row.fail("it stands before *Vertices; start the file with that");
    if (section_ == Section::matrix) return read_matrix_row(row);
    const NodeId first = node_in(row, 0);
    if (section_ == Section::vertices) {
      std::string spare;
      labels_[first] = row.field(1).empty() ? "" : read_id(row, 1, "the label", spare);
    } else if (section_ == Section::pairs) {
      // Words after the ends say how to draw the edge.
      const bool has_weight = row.number(2).has_value();
      graph_.add(first, node_in(row, 1),
                 has_weight ? std::optional(row.real(2, "the weight")) : std::nullopt,
                 is_directed_);
    } else if (section_ == Section::lists) {
      for (Index i = 1; i < row.size(); ++i) graph_.add(first, node_in(row, i), {}, is_directed_);
    }
  }

  ListedGraph finish(const Path& path) && {
    if (!has_vertices_) fail_in(path, "it has no *Vertices; start the file with that");
    if (section_ == Section::matrix && matrix_rows_ < matrix_height()) {
      fail_in(path, "its matrix is cut short; copy the file again");
    }
    for (const auto& [node, label] : labels_) graph_.labels.push_back(label);
    return std::move(graph_);
  }

 private:
  enum class Section : std::uint8_t { none, vertices, pairs, lists, matrix, other };

  NodeId node_in(const Row& row, Index column) const {
    return static_cast<NodeId>(row.integer(column, "the vertex", 1, graph_.nodes) - 1);
  }

  void start_section(const Row& row) {
    const std::string word = lower_case(row.field(0));
    if (word == "*network") {
      if (has_vertices_) row.fail("a second network starts here; keep one to a file");
      return;
    }
    is_directed_ = word.starts_with("*arcs");
    if (word == "*vertices" && !has_vertices_) {
      graph_.nodes = row.integer(1, "the number of vertices", 0, most_nodes);
      first_side_ = row.size() > 2 ? row.integer(2, "the first side's size", 0, graph_.nodes) : 0;
      has_vertices_ = true;
      section_ = Section::vertices;
    } else if (word == "*arcs" || word == "*edges") {
      section_ = Section::pairs;
    } else if (word == "*arcslist" || word == "*edgeslist") {
      section_ = Section::lists;
    } else if (word == "*matrix") {
      section_ = Section::matrix;
      matrix_rows_ = 0;
    } else if (word == "*vertices" || word == "*partition" || word == "*vector") {
      section_ = Section::other;  // of a project's file
    } else {
      row.reject(0, "the section", "*Arcs, *Edges, *Arcslist, *Edgeslist or *Matrix");
    }
    if (!has_vertices_) section_ = Section::none;
  }

  Index matrix_height() const { return first_side_ > 0 ? first_side_ : graph_.nodes; }

  /// With two sides, the rows are of the first and the columns of the second.
  void read_matrix_row(const Row& row) {
    if (row.size() != graph_.nodes - first_side_ || matrix_rows_ == matrix_height()) {
      row.fail(fmt::format("the matrix must be {} by {}; correct it", matrix_height(),
                           graph_.nodes - first_side_));
    }
    for (Index i = 0; i < row.size(); ++i) {
      const float value = row.real(i, "the weight");
      if (value == 0) continue;
      graph_.add(matrix_rows_, static_cast<NodeId>(first_side_ + i),
                 value == 1 ? std::nullopt : std::optional(value), first_side_ == 0);
    }
    ++matrix_rows_;
  }

  ListedGraph graph_;
  std::map<NodeId, std::string> labels_;
  Section section_ = Section::none;
  bool has_vertices_ = false;
  bool is_directed_ = false;
  Index first_side_ = 0;
  NodeId matrix_rows_ = 0;
};

}  // namespace

bool starts_as_pajek(SampleRows rows) {
  const std::string word = rows.empty() ? "" : lower_case(rows.front().cell(0));
  return word == "*vertices" || word == "*network";
}

ListedGraph read_pajek(const Path& path, const TextOptions& options) {
  TextStream stream(path, options.observer);
  PajekReader reader;
  each_row(stream, {.decimal = options.decimal}, [&](const Row& row) { reader.read(row); });
  return std::move(reader).finish(path);
}

}  // namespace vicinal
