#include "vicinal/graph/formats/graph_sets.hpp"

#include <cmath>
#include <set>

#include <fmt/format.h>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/graph/edge_features.hpp"
#include "vicinal/graph/feature_columns.hpp"
#include "vicinal/graph/formats/edge_task.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/graph/formats/read_times.hpp"
#include "vicinal/graph/formats/same_files.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/output_folder.hpp"

namespace vicinal {
namespace {

/// Of the held edges that join two graphs, the first one's target and source, as one number.
Index first_edge_across(const Dataset& data, Index none) {
  const CsrView in = view_of(data.graph.held_incoming());
  for (Index target = 0; target < data.graph.nodes(); ++target) {
    for (const NodeId source : std::span(in.indices + in.offsets[target], in.length(target))) {
      if (data.graph_of[source] != data.graph_of[target]) return target << 32 | source;
    }
  }
  return none;
}

void require_edges_within_graphs(const Dataset& data) {
  constexpr Index none = std::numeric_limits<Index>::max();
  const Index ends = data.graph.holders()->min(first_edge_across(data, none));
  if (ends == none) return;
  fail_in(data.graph_source,
          fmt::format("the edge from {} to {} joins two graphs; give every node of every graph an "
                      "id of its own",
                      describe_node(data.nodes, ends & 0xffffffff),
                      describe_node(data.nodes, ends >> 32)));
}

void read_graph_labels(Dataset& data, const Path& labels, const Path& split, ReadOptions options,
                       const DatasetOptions& asked) {
  data.level = data.graphs.level = Level::graphs;
  require_edges_within_graphs(data);
  if (labels.empty()) return;
  options.features.clear();
  options.labels = labels;
  options.split = split;
  options.trained.reset();
  Reading reading{.options = options, .nodes = data.graphs};
  try {
    const Labels read = read_labels(labels, reading, expected_labels(asked));
    if (!split.empty()) data.split = read_split(split, reading, read.values);
    std::tie(data.labels, data.task, data.class_names) =
        std::tie(read.values, read.task, read.class_names);
    data.classes = output_width(read);
  } catch (const InputError& error) {
    if (asked.labels == LabelUse::read) throw;
    data.why_no_labels = error.what();
  }
  data.schema.labels = reading.schema.labels;
  data.splits = reading.splits;
  data.times = read_times(labels, reading);
}

/// Rows of bare numbers between commas.
struct NumberRows {
  std::vector<double> values = {};
  Index width = 0;

  NumberRows(const Path& path, const ReadOptions& options) {
    if (path.empty()) return;
    TextStream stream(path, options.text.observer);
    each_row(stream, {.delimiter = ','}, [&](const Row& row) {
      if (width == 0) width = row.size();
      if (row.size() != width) {
        row.fail(fmt::format("it has {} fields, and the first line {}; give all the same",
                             row.size(), width));
      }
      for (Index i = 0; i < width; ++i) {
        values.push_back(row.digits(i) >= 0 ? static_cast<double>(row.digits(i))
                                            : row.real(i, "a value"));
      }
    });
  }

  Index rows() const { return width == 0 ? 0 : std::ssize(values) / width; }
};

/// Less `first`.
std::vector<NodeId> counts_in(const Path& path, const ReadOptions& options, Index width,
                              Index first = 0) {
  std::vector<NodeId> all;
  TextStream stream(path, options.text.observer);
  each_row(stream, {.delimiter = ',', .columns = width}, [&](const Row& row) {
    for (Index i = 0; i < width; ++i) {
      all.push_back(static_cast<NodeId>(row.integer(i, "a number", first, most_nodes) - first));
    }
  });
  return all;
}

class FeatureMaker {
 public:
  FeatureMaker(Index rows, const char* noun) : rows_(rows), noun_(noun) {}

  /// Whole numbers that `may_be_codes` are categories.
  void add(const Path& path, const ReadOptions& options, std::string_view name, bool may_be_codes) {
    const NumberRows given(path, options);
    if (!path.empty() && given.rows() != rows_) {
      fail_in(path,
              fmt::format("it has {} rows for {} {}s; give each one", given.rows(), rows_, noun_));
    }
    const auto is_whole = [](double value) { return value == std::floor(value); };
    may_be_codes = may_be_codes && std::ranges::all_of(given.values, is_whole);
    for (Index c = 0; c < given.width; ++c) {
      std::vector<float>& values = values_.emplace_back(rows_);
      for (Index row = 0; row < rows_; ++row) {
        values[row] = static_cast<float>(given.values[row * given.width + c]);
      }
      const std::set<float> codes =
          may_be_codes ? std::set(values.begin(), values.end()) : std::set<float>();
      FeatureColumn& column =
          columns.emplace_back(FeatureColumn{{fmt::format("{}_{}", name, c), std::ssize(columns)}});
      if (codes.empty() || std::ssize(codes) > most_categories) continue;
      for (const float code : codes) column.categories.push_back(fmt::to_string(code));
      const std::vector sorted(codes.begin(), codes.end());
      for (float& value : values) {
        value = static_cast<float>(std::ranges::lower_bound(sorted, value) - sorted.begin());
      }
      column.width = std::ssize(codes);
    }
  }

  Features features(const Holders& holders) const {
    const std::vector<NodeId> starts = starts_of(columns);
    const ItemRange own = holders.part().of(rows_);
    const Tensor held = Tensor::host(DType::float32, {own.size(), starts.back()});
    std::ranges::fill(held.span<float>(), 0);
    const Matrix to = held.matrix();
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const bool is_number = columns[c].categories.empty();
      for (Index row = 0;
           const float value : std::span(values_[c]).subspan(own.first, own.size())) {
        to.row(row++)[starts[c] + (is_number ? 0 : static_cast<Index>(value))] =
            is_number ? value : 1;
      }
    }
    return Features::of_ranges(held, holders, rows_);
  }

  std::vector<FeatureColumn> columns;

 private:
  Index rows_;
  const char* noun_;
  std::vector<std::vector<float>> values_;
};

class GraphSetReader {
 public:
  GraphSetReader(const DatasetFiles& files, const DatasetOptions& asked)
      : files_(files),
        asked_(asked),
        options_(asked.files),
        is_tu_(files.layout == FolderLayout::tu) {}

  Dataset read() && {
    data_.graph_source = files_.edges.path;
    is_tu_ ? read_tu_edges() : read_ogb_edges();
    const Index nodes = std::ssize(data_.graph_of);
    data_.nodes = {nodes, is_tu_ ? 1 : 0};
    // OGB lists each bond once, and its loader mirrors all but its trees of code.
    const bool mirrors = !is_tu_ && part("node_depth").empty() && !options_.directed;
    data_.direction = mirrors ? Direction::undirected : options_.direction;
    data_.graph = Graph::in_parts(asked_.holders, nodes, edges_.view(), data_.direction);
    if (asked_.reads_features && options_.features != no_column) read_node_features();
    if (asked_.reads_edge_features && options_.edge_features != no_column) read_edge_features();
    read_targets();
    data_.schema.options = options_.spellings;
    return std::move(data_);
  }

 private:
  Path part(std::string_view name) const {
    for (const Path& path : files_in(files_.edges.path.parent_path())) {
      const std::string own = path.filename().string();
      const std::string stem = own.substr(0, own.find('.'));
      if (is_tu_ ? !stem.ends_with(fmt::format("_{}", name)) : stem != name) continue;
      require_same_files(asked_.holders, std::vector{path});
      return path;
    }
    return {};
  }

  Path needed(std::string_view name) const {
    const Path path = part(name);
    return !path.empty()
               ? path
               : (fail_in(files_.folder, fmt::format("it lacks its file of {}; add it", name)),
                  path);
  }

  void add_edge(Index source, Index target, Index nodes) {
    if (std::max(source, target) >= nodes) {
      fail_in(files_.edges.path,
              fmt::format("edge {} ends at no node; copy the data set again", edges_.size() + 1));
    }
    edges_.sources.push_back(static_cast<NodeId>(source));
    edges_.targets.push_back(static_cast<NodeId>(target));
  }

  void read_tu_edges() {
    data_.graph_of = counts_in(needed("graph_indicator"), options_, 1, 1);
    const Index graphs = data_.graph_of.empty() ? 0 : Index{std::ranges::max(data_.graph_of)} + 1;
    if (graphs > std::ssize(data_.graph_of)) {
      fail_in(needed("graph_indicator"), "it has more graphs than nodes; number them from 1");
    }
    data_.graphs = {graphs, 1};
    const std::vector<NodeId> ends = counts_in(files_.edges.path, options_, 2, 1);
    for (std::size_t i = 0; i < ends.size(); i += 2) {
      add_edge(ends[i], ends[i + 1], std::ssize(data_.graph_of));
    }
  }

  void read_ogb_edges() {
    const std::vector<NodeId> nodes = counts_in(needed("num-node-list"), options_, 1);
    const std::vector<NodeId> edges = counts_in(needed("num-edge-list"), options_, 1);
    const std::vector<NodeId> ends = counts_in(files_.edges.path, options_, 2);
    const Index all_nodes = std::reduce(nodes.begin(), nodes.end(), Index{0});
    if (nodes.size() != edges.size() || all_nodes > most_nodes ||
        2 * std::reduce(edges.begin(), edges.end(), Index{0}) != std::ssize(ends)) {
      fail_in(files_.folder, "its counts of nodes and edges do not fit its edges; copy it again");
    }
    require_host_bytes(16 * all_nodes);
    data_.graphs = {std::ssize(nodes)};
    for (std::size_t graph = 0, i = 0; graph < nodes.size(); ++graph) {
      const Index first = std::ssize(data_.graph_of);
      data_.graph_of.resize(first + nodes[graph], static_cast<NodeId>(graph));
      for (Index e = 0; e < edges[graph]; ++e, i += 2) {
        add_edge(first + ends[i], first + ends[i + 1], first + nodes[graph]);
      }
    }
  }

  FeatureMaker features_of(Index rows, const std::string& noun) const {
    FeatureMaker maker(rows, noun == "node" ? "node" : "edge");
    if (is_tu_) maker.add(part(noun + "_attributes"), options_, "attribute", false);
    maker.add(part(noun + (is_tu_ ? "_labels" : "-feat")), options_, is_tu_ ? "kind" : "feature",
              true);
    return maker;
  }

  void read_node_features() {
    const FeatureMaker maker = features_of(data_.graph.nodes(), "node");
    if (maker.columns.empty()) return;
    data_.features = maker.features(asked_.holders);
    data_.features_source = files_.folder;
    data_.schema.features = maker.columns;
    data_.schema.feature_file_width = std::ssize(maker.columns);
    data_.schema.has_feature_table = true;
    choose_feature_columns(data_, options_);
    if (options_.trained) match_feature_columns(data_, *options_.trained);
  }

  void read_edge_features() {
    const FeatureMaker maker = features_of(edges_.size(), "edge");
    if (maker.columns.empty()) return;
    data_.edge_features =
        place_edge_features(data_.graph, edges_.view(), maker.features(asked_.holders));
    data_.schema.edge_features = maker.columns;
    choose_edge_features(data_, options_);
  }

  void read_targets() {
    ReadOptions options = options_;
    DatasetOptions asked = asked_;
    options.id_column = no_column;
    options.text.without_header = {"labels"};
    Path labels =
        options.labels.empty() ? part(is_tu_ ? "graph_labels" : "graph-label") : options.labels;
    if (is_tu_ && options.labels.empty()) {
      // Its classes are any whole numbers, such as -1 and 1.
      if (!options.unlabelled) options.unlabelled.emplace();
      if (labels.empty() || asked.task == Task::regression) {
        if (const Path values = part("graph_attributes"); !values.empty()) labels = values;
        asked.task = Task::regression;
      }
    }
    if (labels.empty() && asked.needs == Needs::labels) {
      needed(is_tu_ ? "graph_labels" : "graph-label");
    }
    if (!options.labels.empty()) options = options_;
    read_graph_labels(data_, labels, files_.split.path, options, asked);
  }

  const DatasetFiles& files_;
  const DatasetOptions& asked_;
  const ReadOptions& options_;
  bool is_tu_;
  ListedEdges edges_;
  Dataset data_;
};

}  // namespace

void read_graphs_of_tables(Dataset& data, const DatasetFiles& files, Reading& of_nodes,
                           const DatasetOptions& asked) {
  const Path& path = files.node_tables.empty() ? files.features.path : files.node_tables.front();
  const auto lacks_column = [&] {
    fail_in(
        path.empty() ? files.edges.path : path,
        "the labels are of whole graphs, so the nodes' table needs a column named graph; add it");
  };
  if (path.empty() || is_folder(path) || kind_of_file(path) != FileKind::table) lacks_column();
  NodeTable rows(path, {"features", {graph_names.begin(), graph_names.end()}}, of_nodes);
  const auto column = rows.table().find(graph_names);
  if (!column) lacks_column();
  rows.read(std::vector{column.value_or(0)}, Cells::words, "the graph");
  rows.place();
  NameIndex met;
  for (Index node = 0; node < data.graph.nodes(); ++node) {
    if (rows.word(node).empty()) {
      rows.fail(node, fmt::format("{} is in no graph; give it one", with_noun(data.nodes, node)));
    }
    data.graph_of.push_back(met.add(rows.word(node)));
  }
  NameIndex sorted;
  for (const NodeId place : sorted_order(met.names())) sorted.add(met.names()[place]);
  for (NodeId& graph : data.graph_of) graph = sorted.add(met.names()[graph]);
  data.graphs = nodes_called(std::move(sorted), Nodes::Order::made_up);
  ReadOptions options = asked.files;
  options.id_column.clear();
  Path split = options.split == no_column ? Path() : options.split;
  if (options.split.empty() && !files.graphs.empty() && has_split_columns(files.graphs, options)) {
    split = files.graphs;
  }
  read_graph_labels(data, files.graphs, split, options, asked);
}

Dataset read_graph_set(const DatasetFiles& files, const DatasetOptions& asked) {
  return GraphSetReader(files, asked).read();
}

}  // namespace vicinal
