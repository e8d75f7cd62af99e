#include "vicinal/graph/formats/cross_checks.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal {
namespace {

/// A row's values, folded into a few.
using Digest = std::array<double, 64>;

/// Some of the rows that were read from a file, numbered as they are listed.
class RowsOfFile {
 public:
  RowsOfFile(const Dataset& data, const std::string& role, const std::vector<NodeId>& listed) {
    const Tensor rows = Tensor::of(listed);
    if (role != "features") {
      const Tensor& whole = role == "labels" ? data.labels : data.split;
      if (whole) dense_ = take_rows(whole, rows);
    } else if (data.features && data.features->is_sparse()) {
      sparse_ = take_rows(*data.features, rows).sparse();
    } else if (data.features) {
      dense_ = take_rows(*data.features, rows).dense();
    }
  }

  bool are_alike(Index a, Index b) const {
    if (!dense_) return digest(a) == digest(b);
    const Index bytes = row_bytes(dense_);
    const std::byte* all = dense_.storage().data.get();
    return std::memcmp(all + a * bytes, all + b * bytes, bytes) == 0;
  }

  Digest digest(Index row) const {
    Digest sums{};
    const auto add = [&](Index column, double value) {
      if (column >= 0 && !std::isnan(value)) sums[column % sums.size()] += value;
    };
    if (sparse_.offsets) {
      const CsrView rows = view_of(sparse_);
      for (Index e = rows.offsets[row]; e < rows.offsets[row + 1]; ++e) {
        add(rows.indices[e], rows.value(e));
      }
    } else if (dense_ && dense_.dtype() == DType::int32) {
      add(dense_.data<std::int32_t>()[row], 1);
    } else if (dense_ && dense_.dtype() == DType::float32) {
      for (Index c = 0; c < dense_.columns(); ++c) add(c, dense_.matrix().row(row)[c]);
    }
    return sums;
  }

 private:
  Tensor dense_;
  Csr sparse_;
};

/// Whether any node's row is unlike the one in its place.
bool differs_in_places(const Dataset& data, const std::string& role,
                       const std::vector<NodeId>& places) {
  constexpr Index batch = 1024;
  for (Index first = 0; first < std::ssize(places); first += batch) {
    std::vector<NodeId> pairs;
    for (auto node = static_cast<NodeId>(first); node < std::min(first + batch, std::ssize(places));
         ++node) {
      pairs.insert(pairs.end(), {node, places[node]});
    }
    const RowsOfFile rows(data, role, pairs);
    for (Index i = 0; i < std::ssize(pairs); i += 2) {
      if (!rows.are_alike(i, i + 1)) return true;
    }
  }
  return false;
}

/// The source and then the target of some edges that are no loops.
std::vector<NodeId> sampled_ends(const Graph& graph) {
  const CsrView held = view_of(graph.held_incoming());
  const Index* offsets = graph.offsets();
  const Index step = ceil_div(graph.edges(), 4000);
  std::vector<NodeId> ends;
  for (Index e = 0; e < graph.edges(); e += step) {
    const auto target =
        static_cast<NodeId>(std::upper_bound(offsets, offsets + graph.nodes(), e) - offsets - 1);
    if (held.length(target) == 0) continue;
    const NodeId source = held.indices[held.offsets[target] + e - offsets[target]];
    if (source != target) ends.insert(ends.end(), {source, target});
  }
  return graph.holders()->concatenate(std::move(ends));
}

/// How closely the values at an edge's two ends go together, if those have these rows: the squared
/// correlation times the number of edges, which is about 1 by chance.
double agreement_along_edges(const Dataset& data, const std::string& role,
                             const std::vector<NodeId>& ends) {
  const RowsOfFile rows(data, role, ends);
  std::array<Digest, 5> sums{};  // of a, b, and their three products
  double count = 0;
  for (Index end = 0; end < std::ssize(ends); end += 2) {
    const Digest a = rows.digest(end);
    const Digest b = rows.digest(end + 1);
    for (std::size_t c = 0; c < a.size(); ++c) {
      const std::array terms{a[c], b[c], a[c] * a[c], b[c] * b[c], a[c] * b[c]};
      for (std::size_t i = 0; i < terms.size(); ++i) sums[i][c] += terms[i];
    }
    ++count;
  }
  double best = 0;
  for (std::size_t c = 0; count >= 100 && c < Digest().size(); ++c) {
    const auto moment = [&](int product, int a, int b) {
      return sums[product][c] - sums[a][c] * sums[b][c] / count;
    };
    const double spread = moment(2, 0, 0) * moment(3, 1, 1);
    if (spread > 0) best = std::max(best, count * moment(4, 0, 1) * moment(4, 0, 1) / spread);
  }
  return best;
}

bool holds_column_sums(const Features& features, NodeId last) {
  if (features.is_sparse() || last < 3) return false;
  const Tensor ends = take_rows(features, Tensor::of(std::vector<NodeId>{0, last})).dense();
  const Tensor held = features.held();
  const ConstMatrix rows = held.matrix();
  bool has_sum = false;
  for (Index c = 0; c < rows.columns; ++c) {
    const double cell = ends.matrix().row(1)[c];
    if (cell == 0) continue;
    double sum = 0;
    double size = 0;
    for (Index node = 0; node < last; ++node) {
      const NodeId place = features.place_of(node);
      const double value = place < 0 ? 0 : rows.row(place)[c];
      sum += value;
      size += std::abs(value);
    }
    size = features.holders()->sum(size);
    if (std::abs(cell - features.holders()->sum(sum)) > 1e-4 * size) return false;
    has_sum = has_sum || size > 2 * std::abs(ends.matrix().row(0)[c]);
  }
  return has_sum;
}

}  // namespace

bool first_id_is_open(const Reading& reading) {
  const ReadOptions& options = reading.options;
  const bool is_stated =
      options.ids || options.as_format_1 || (options.trained && options.trained->ids_from_0);
  return !is_stated && !reading.knows_first_id && !reading.numbered_file.empty() &&
         !reading.nodes.names && !reading.nodes.is_open && !reading.without_ids.empty();
}

void require_known_first_id(const Reading& reading) {
  if (!first_id_is_open(reading)) return;
  fail_in(reading.numbered_file,
          fmt::format("no id is 0, so the first row of {} may be node 0 or node 1; add --ids rows "
                      "for 0, or --ids from-1",
                      reading.without_ids.front().path.filename().string()));
}

void require_known_row_order(const Dataset& data, const Reading& reading) {
  const ReadOptions& options = reading.options;
  if (options.row_order == RowOrder::table && !reading.follows_table &&
      !reading.without_ids.empty()) {
    fail_in(reading.without_ids.front().path,
            "its rows are to follow those of a table with ids, and "
            "there is none; add that, or --row-order ids");
  }
  const bool is_listed = reading.nodes.names || !options.names.empty();
  if (!reading.shuffled || is_listed || options.row_order || options.as_format_1) return;
  const std::vector<NodeId> places = places_in(reading.shuffled->nodes, data.graph.nodes());
  for (const FileWithoutIds& file : reading.without_ids) {
    if (!differs_in_places(data, file.role, places)) continue;
    // Row i of an array is node i, unless the edges speak clearly for the other order.
    if (file.numbers_its_rows) {
      const std::vector<NodeId> ends = sampled_ends(data.graph);
      const double as_they_are = agreement_along_edges(data, file.role, ends);
      const double as_listed = agreement_along_edges(data, file.role, take_items(places, ends));
      if (as_listed < std::max(40.0, 4 * as_they_are)) continue;
    }
    fail_in(file.path, fmt::format("it has no ids, and {} lists the nodes out of order; add "
                                   "--row-order table if its rows follow that table's, or "
                                   "--row-order ids",
                                   reading.shuffled->path.filename().string()));
  }
}

void require_one_unit_of_time(const Dataset& data) {
  if (data.times.empty() || !data.listed) return;
  const auto latest = [](const std::vector<double>& times) {
    return std::accumulate(times.begin(), times.end(), 0.0, [](double most, double time) {
      return std::fmax(most, std::abs(time));
    });
  };
  const double of_edges = latest(data.listed->times);
  const double of_others = latest(data.times);
  const auto [less, more] = std::minmax(of_edges, of_others);
  if (less == 0 || more < 1e8 || more < 20 * less) return;
  throw InputError(fmt::format(
      "the edges' times reach {:g} and the others' {:g}, where a date counts as seconds since "
      "1970; write both in one unit, or name a spreadsheet's dates in --date-columns",
      of_edges, of_others));
}

void refuse_node_of_totals(const Dataset& data) {
  const Nodes& nodes = data.nodes;
  const Index last = data.graph.nodes() - 1;
  if (!nodes.names || nodes.order == Nodes::Order::listed || last < 1) return;
  const auto degree = [&](Index node) { return degree_of(data.graph, node); };
  for (Index node = 0; node <= last; ++node) {
    const bool is_called_so = is_total(nodes.names->names()[node]);
    if (!is_called_so && (node < last || !data.features)) continue;
    // In a list of edges, it leads to its own figure.
    const bool leads_to_figure = is_called_so && !data.features && node < last &&
                                 kind_of(nodes.id_of(node + 1)) != Kind::word &&
                                 degree(node + 1) == degree(node);
    if (degree(node) > 0 && !leads_to_figure) continue;
    if (!is_called_so && !holds_column_sums(features_of(data), static_cast<NodeId>(node))) continue;
    fail_in(data.features ? data.features_source : data.graph_source,
            fmt::format("{} may be a row of totals, and no node; remove it, or list the nodes with "
                        "--names",
                        describe_node(nodes, node)));
  }
}

void refuse_mistyped_name(const Dataset& data) {
  const StringList& names = data.nodes.names->names();
  NameIndex keys;
  std::vector<NodeId> first_with;
  std::vector<std::array<NodeId, 2>> twins;
  for (NodeId node = 0; node < names.size(); ++node) {
    const NodeId key = keys.add(category_key(names[node]));
    if (key == std::ssize(first_with)) first_with.push_back(node);
    if (first_with[key] != node) twins.push_back({first_with[key], node});
    // Where there are many, as among words, their case is meant.
    if (twins.size() > 10) return;
  }
  const Index ends = data.graph.symmetric() ? 2 : 1;
  for (auto [slip, meant] : twins) {
    if (degree_of(data.graph, slip) > degree_of(data.graph, meant)) std::swap(slip, meant);
    if (degree_of(data.graph, slip) > ends || degree_of(data.graph, meant) <= ends) continue;
    fail_in(data.graph_source, fmt::format("{} occurs once, and may be a slip for {}; correct it, "
                                           "or add --ids names to take both as they are",
                                           quote(names[slip]), quote(names[meant])));
  }
}

void require_labels_to_meet_edges(const Dataset& data, const Path& labels) {
  const std::vector<std::uint8_t> has_edges = nodes_with_edges(data.graph);
  Index balance = 0;
  for (Index node = 0; node < data.graph.nodes(); ++node) {
    if (is_labelled(data.labels, node)) balance += has_edges[node] != 0 ? 1 : -1;
  }
  if (balance >= 0) return;
  fail_in(labels,
          "most of its nodes have no edge; spell their ids as the edges do, or list all "
          "nodes with --names");
}

}  // namespace vicinal
