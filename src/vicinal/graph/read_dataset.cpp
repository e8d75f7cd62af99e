#include "vicinal/graph/read_dataset.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/graph/feature_columns.hpp"
#include "vicinal/graph/formats/cross_checks.hpp"
#include "vicinal/graph/formats/feature_table.hpp"
#include "vicinal/graph/formats/files.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/mgg.hpp"
#include "vicinal/graph/formats/read_edge_features.hpp"
#include "vicinal/graph/formats/read_graph.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/graph/leaks.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/io/file_kind.hpp"

namespace vicinal {
namespace {

void require(const Source& source, std::string_view what, const Path& place) {
  if (source) return;
  const std::string way_out =
      is_folder(place) ? fmt::format("add {0}.csv or {0}.npy, or name them with --{0}", what)
                       : fmt::format("name them with --{}, or give a data set's folder", what);
  fail_in(place, fmt::format("it holds no {}; {}", what, way_out));
}

Index read_node_count(const Path& path) {
  TextStream stream(path);
  Index count = 0;
  take_row(stream, {},
           [&](const Row& row) { count = row.integer(0, "the node count", 0, most_nodes); });
  take_row(stream, {}, [](const Row& row) {
    row.fail("the data set has many graphs; Vicinal reads one graph with labels on its nodes");
  });
  return count;
}

bool is_stored(const Source& source) {
  return source.manifest && source.manifest->form != StoredAs::text;
}

bool is_table(const Source& source) {
  return source && !is_folder(source.path) && kind_of_file(source.path) == FileKind::text;
}

/// With the paths that were found, so that each reader knows what else its file holds.
ReadOptions options_for(const DatasetFiles& files, ReadOptions options) {
  options.edges = files.edges.path;
  options.features = files.features.path;
  if (files.edge_features) options.edge_features = files.edge_features.path;
  options.labels = files.labels.path;
  options.split = files.split.path;
  options.names = files.names.path;
  const bool was_directed = options.as_format_1 || (options.trained && !options.trained->symmetric);
  if (files.lists_pairs_once && !options.directed && !was_directed) {
    options.direction = Direction::undirected;
  }
  if (const auto& manifest = files.edges.manifest) {
    if (manifest->form == StoredAs::text && manifest->undirected) {
      options.direction = Direction::undirected;
    }
    options.edge_array = EdgeArray::two_rows;
    options.mgg_weights = manifest->weighted;
  }
  if (is_mgg_file(options.edges) && is_there(weights_mark_of(options.edges))) {
    options.mgg_weights = true;
  }
  if (extension_of(options.edges) == ".cites") {
    // Each line has the cited paper first.
    options.text.without_header.emplace_back("edges");
    if (options.source_column.empty() && options.target_column.empty() && !options.as_format_1) {
      options.source_column = "2";
      options.target_column = "1";
    }
  }
  return options;
}

class DatasetReader {
 public:
  DatasetReader(const DatasetFiles& files, const DatasetOptions& options)
      : files_(files),
        asked_(options),
        reading_{.options = options_for(files, options.files),
                 .wants_features = options.reads_features} {
    if (options.reads_edge_features && options.files.edge_features != no_column) {
      reading_.listed.emplace();
    }
  }

  Dataset read() && {
    read_stated_nodes();
    if (files_.features) read_features_file();
    read_graph_file();
    if (files_.labels) read_labels_as_asked();
    require_known_first_id(reading_);
    data_.graph = with_nodes(data_.graph, reading_.nodes.count.value_or(0));
    data_.nodes = reading_.nodes;
    data_.schema = reading_.schema;
    require_known_row_order(data_, reading_);
    if (data_.nodes.is_open) close_nodes();
    if (!options().as_format_1) refuse_node_of_totals(data_);
    if (data_.features) settle_columns();
    settle_weights();
    if (asked_.reads_edge_features) choose_edge_features(data_, options());
    if (asked_.labels == LabelUse::unread) data_.labels = data_.split = {};

    Schema& schema = data_.schema;
    schema.ids_from_0 = !data_.nodes.names && data_.nodes.first == 0;
    schema.options = options().spellings;
    return std::move(data_);
  }

 private:
  const ReadOptions& options() const { return reading_.options; }

  /// What is known before the features and the edges are read.
  void read_stated_nodes() {
    Nodes& nodes = reading_.nodes;
    nodes.first = options().ids == Ids::from_1 ? 1 : 0;
    if (files_.names) {
      // The user's options are for the user's files.
      nodes = read_names(files_.names.path, files_.names.manifest ? ReadOptions() : options());
    } else if (options().row_order == RowOrder::table && !is_stored(files_.edges)) {
      take_order_of_labels();
    }
    if (const auto& manifest = files_.edges.manifest; manifest && is_stored(files_.edges)) {
      nodes.first = std::max(nodes.first, manifest->first_id);
      count_rows(nodes, files_.edges.path, manifest->nodes, "nodes");
    }
    if (!files_.node_count.empty()) {
      count_rows(nodes, files_.node_count, read_node_count(files_.node_count), "nodes");
    }
    reading_.follows_table = nodes.count.has_value();
    reading_.knows_first_id =
        nodes.count || options().ids == Ids::from_1 || options().ids == Ids::rows;
  }

  /// Features that have ids give the order themselves.
  void take_order_of_labels() {
    if (is_table(files_.features) && nodes_in_table_order(files_.features.path, reading_)) return;
    for (const Source* source : {&files_.labels, &files_.split}) {
      const auto nodes =
          is_table(*source) ? nodes_in_table_order(source->path, reading_) : std::nullopt;
      if (!nodes) continue;
      reading_.nodes = *nodes;
      return;
    }
  }

  void read_features_file() {
    const Source& source = files_.features;
    const Schema stored = source.manifest ? source.manifest->schema : Schema();
    data_.features_source = source.path;
    if (source.manifest && is_folder(source.path)) {
      count_rows(reading_.nodes, source.path, source.manifest->nodes);
      data_.features = read_stored_features(source.path, *source.manifest, asked_.checks);
    } else {
      data_.features = read_features(source.path, reading_, asked_.checks, stored.features);
    }
    Schema& schema = reading_.schema;
    was_table_ = schema.has_feature_table;
    if (!asked_.reads_features) {
      data_.features.reset();
    } else if (data_.features->columns() == 0) {
      const std::string stem = lower_case(source.path.filename().string());
      if (!stem.starts_with("nodes.") && !is_same_file(source.path, files_.labels.path)) {
        fail_in(source.path,
                "it has no columns of features; give each node one, or add --features none");
      }
      data_.features.reset();
    } else if (source.manifest && !was_table_ &&
               starts_of(stored.features).back() == data_.features->columns()) {
      schema.features = stored.features;
      schema.feature_file_width = stored.feature_file_width;
      schema.has_feature_table = stored.has_feature_table;
    } else if (source.manifest && !stored.names_features()) {
      // Their names were made up for writing them.
      for (FeatureColumn& column : schema.features) column.name.clear();
      schema.has_feature_table = stored.has_feature_table;
      if (!stored.has_feature_table) schema.features.clear();
    }
  }

  void read_graph_file() {
    const Source& source = files_.edges;
    const std::optional<Manifest>& manifest = source.manifest;
    const Direction direction = options().direction;
    data_.graph_source = source.path;
    data_.direction = manifest && manifest->undirected ? Direction::undirected : direction;
    if (manifest && is_folder(source.path)) {
      const Checks checks = direction == Direction::as_given ? asked_.checks : Checks::entries;
      const Graph stored = read_stored_graph(source.path, *manifest, checks);
      data_.graph = stored.in_direction(direction);
      if (files_.edge_features) list_stored_edges(stored);
      data_.ordering = read_stored_ordering(source.path, *manifest);
    } else {
      data_.graph = read_graph(source.path, reading_);
    }
    if (const auto& kept = files_.edge_features.manifest;
        kept && reading_.listed && files_.edge_features) {
      if (!reading_.listed->features) reading_.schema.edge_features = kept->schema.edge_features;
    }
    if (reading_.listed) read_edge_features(files_.edge_features.path, reading_, data_);
    if (manifest && data_.graph.weighted()) reading_.schema.weight = manifest->schema.weight;
    if (Nodes& nodes = reading_.nodes; asked_.nodes && nodes.is_open && !nodes.names) {
      nodes = {std::max(nodes.count, asked_.nodes), nodes.first};
      reading_.without_ids.push_back({"the features", "features", true});
    }
  }

  /// Only the features that were stored with them know their order.
  void list_stored_edges(const Graph& graph) {
    if (!reading_.listed || !files_.edge_features.manifest) return;
    const Tensor targets = entry_rows(graph.incoming());
    const EntryBlock all{graph.incoming().indices.span<const NodeId>(),
                         targets.span<const NodeId>()};
    reading_.listed->take({.blocks = {all}});
  }

  void read_labels_as_asked() {
    const bool may_tell = reading_.nodes.is_open || first_id_is_open(reading_);
    if (asked_.labels == LabelUse::unread && !may_tell) return;
    if (asked_.labels == LabelUse::read) return read_labels_and_split();
    const Nodes before = reading_.nodes;
    try {
      read_labels_and_split();
    } catch (const InputError& error) {
      if (!data_.labels) reading_.nodes = before;
      data_.why_no_labels = error.what();
    }
  }

  void read_labels_and_split() {
    const std::optional<Manifest>& manifest = files_.labels.manifest;
    const std::optional<Schema>& trained = options().trained;
    ExpectedLabels expected{.task = asked_.task || !manifest ? asked_.task : manifest->task,
                            .columns = trained ? trained->labels : std::vector<std::string>(),
                            .are_names = asked_.has_class_names,
                            .are_settled = manifest.has_value()};
    if (manifest && manifest->form == StoredAs::text) {
      expected.columns = manifest->schema.labels;
      expected.are_names = !manifest->class_names.empty();
      if (expected.are_names && !options().unlabelled) reading_.options.unlabelled.emplace();
    }
    const Labels labels = read_labels(files_.labels.path, reading_, expected);
    data_.labels = labels.values;
    data_.task = labels.task;
    data_.classes = output_width(labels);
    data_.class_names = labels.class_names;
    if (manifest) reading_.schema.labels = manifest->schema.labels;
    if (labels.task == Task::classes && labels.class_names.empty() && manifest &&
        manifest->task == Task::classes && data_.classes <= manifest->classes) {
      data_.classes = manifest->classes;
      data_.class_names = manifest->class_names;
    }
    if (files_.split) data_.split = read_split(files_.split.path, reading_, data_.labels);
  }

  /// The nodes are those that occur, unless their ids were said to be rows.
  void close_nodes() {
    data_.nodes.is_open = false;
    if (data_.labels) require_labels_to_meet_edges(data_, files_.labels.path);
    if (options().ids) return;
    if (data_.nodes.names) return refuse_mistyped_name(data_);
    const std::vector<std::uint8_t> has_edges = nodes_with_edges(data_.graph);
    std::vector<NodeId> rows;
    for (NodeId node = 0; node < data_.graph.nodes(); ++node) {
      if (has_edges[node] != 0 || (data_.labels && is_labelled(data_.labels, node))) {
        rows.push_back(node);
      }
    }
    if (std::ssize(rows) < data_.graph.nodes()) take_nodes(data_, rows);
  }

  void settle_columns() {
    if (!was_table_) choose_feature_columns(data_, options());
    if (const auto& trained = options().trained) return match_feature_columns(data_, *trained);
    // What was chosen stays, and so does what was converted with these labels.
    const bool is_table_settled = files_.features.manifest && files_.labels.manifest;
    const bool is_due =
        data_.schema.has_feature_table ? !is_table_settled : asked_.needs == Needs::labels;
    if (is_due && options().feature_columns.empty() && !options().as_format_1 &&
        asked_.labels == LabelUse::read) {
      leave_out_leaks(data_, options().text.observer);
    }
  }

  void settle_weights() {
    const std::optional<Schema>& trained = options().trained;
    const std::string& choice = options().weight_column;
    if (choice == no_column || (choice.empty() && trained && !trained->weighted)) {
      data_.graph = data_.graph.without_weights();
      data_.schema.weight = {};
    }
  }

  const DatasetFiles& files_;
  const DatasetOptions& asked_;
  Reading reading_;
  Dataset data_;
  bool was_table_ = false;
};

}  // namespace

Dataset read_dataset(const Path& path, const DatasetOptions& given) {
  DatasetOptions options = given;
  // What Vicinal wrote is spelt its own way.
  if (!is_there(path / manifest_name)) add_trained_spellings(options.files);
  const DatasetFiles files = find_files(path, options.files);
  const Path& place = path.empty() ? options.files.edges : path;
  if (options.needs == Needs::features) require(files.features, "features", place);
  if (options.needs == Needs::labels) {
    require(files.labels, "labels", place);
    if (!options.files.trained) refuse_unread_files(files, options.files);
  }
  return DatasetReader(files, options).read();
}

}  // namespace vicinal
