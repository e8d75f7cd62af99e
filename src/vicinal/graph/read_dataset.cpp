#include "vicinal/graph/read_dataset.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/graph/edge_features.hpp"
#include "vicinal/graph/feature_columns.hpp"
#include "vicinal/graph/formats/cross_checks.hpp"
#include "vicinal/graph/formats/edge_task.hpp"
#include "vicinal/graph/formats/feature_table.hpp"
#include "vicinal/graph/formats/files.hpp"
#include "vicinal/graph/formats/graph_sets.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/mgg.hpp"
#include "vicinal/graph/formats/named_edges.hpp"
#include "vicinal/graph/formats/read_graph.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/graph/formats/read_times.hpp"
#include "vicinal/graph/formats/same_files.hpp"
#include "vicinal/graph/formats/typed_folder.hpp"
#include "vicinal/graph/leaks.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/parted_table.hpp"

namespace vicinal {
namespace {

void require(const Source& source, std::string_view what, const Path& place) {
  if (source) return;
  const std::string way_out =
      is_folder(place) ? fmt::format("add {0}.csv or {0}.npy, or name them with --{0}", what)
                       : fmt::format("name them with --{}, or give a data set's folder", what);
  fail_in(place, fmt::format("it holds no {}; {}{}", what, way_out,
                             what == "labels" ? "; or predict its edges with --task link" : ""));
}

Index read_node_count(const Path& path) {
  TextStream stream(path);
  Index count = 0;
  take_row(stream, {},
           [&](const Row& row) { count = row.integer(0, "the node count", 0, most_nodes); });
  take_row(stream, {}, [](const Row& row) {
    row.fail("the data set has many graphs; give it their labels as graph-label.csv");
  });
  return count;
}

bool is_stored(const Source& source) {
  return source.manifest && source.manifest->form != StoredAs::text;
}

bool is_table(const Source& source) {
  return source && !is_folder(source.path) && kind_of_file(source.path) == FileKind::table;
}

/// With the paths that were found, so that each reader knows what else its file holds.
ReadOptions options_for(const DatasetFiles& files, ReadOptions options) {
  options.edges = files.edges.path;
  options.features = files.features.path;
  if (files.edge_features) options.edge_features = files.edge_features.path;
  options.labels = files.labels.path;
  options.split = files.split.path;
  options.names = files.names.path;
  options.graphs = files.graphs;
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
  /// `task` has the level, and says if it is links.
  DatasetReader(const DatasetFiles& files, const DatasetOptions& options, Dataset task = {},
                EdgeExtras extras = {})
      : files_(files),
        asked_(options),
        extras_(std::move(extras)),
        reading_{.options = options_for(files, options.files),
                 .holders = options.holders,
                 .wants_features = options.reads_features},
        data_(std::move(task)),
        keeps_list_(
            data_.level == Level::edges || extras_.relation ||
            (options.reads_structure && files.edges && !options.files.time_columns.empty())) {
    const ReadOptions& chosen = options.files;
    const bool may_have_features = files.edge_features || !extras_.are_bare ||
                                   !chosen.edge_feature_columns.empty() ||
                                   (chosen.trained && !chosen.trained->edge_features.empty());
    reading_.lists_edges = keeps_list_ || (options.reads_edge_features &&
                                           chosen.edge_features != no_column && may_have_features);
    ReadOptions& own = reading_.options;
    own.ignored_elsewhere = extras_.ignored;
    if (data_.level == Level::edges && extras_.weight_is_label) own.weight_column = no_column;
    if (data_.level != Level::nodes) own.label_columns.clear();
  }

  Dataset read() && {
    read_stated_nodes();
    if (files_.features) read_features_file();
    if (files_.edges) read_graph_file();
    if (files_.labels) read_labels_as_asked();
    require_known_first_id(reading_);
    data_.graph = with_nodes(data_.graph, reading_.nodes.count.value_or(0));
    data_.nodes = reading_.nodes;
    data_.schema = reading_.schema;
    data_.splits = reading_.splits;
    require_known_row_order(data_, reading_);
    if (reading_.lists_edges) read_edge_values();
    if (data_.level == Level::graphs) read_graphs_of_tables(data_, files_, reading_, asked_);
    if (data_.level == Level::nodes && asked_.reads_structure) read_node_times();
    require_one_unit_of_time(data_);
    if (data_.nodes.is_open) close_nodes();
    if (!options().as_format_1) refuse_node_of_totals(data_);
    if (data_.features) settle_columns();
    settle_weights();
    if (data_.level == Level::edges && !files_.split_of_edges.empty()) {
      data_.split = read_edge_split(files_.split_of_edges, options(), data_);
    }
    if (data_.level == Level::edges && asked_.needs == Needs::labels && !files_.features &&
        !files_.names && !options().node_types && !extras_.relation) {
      require_one_type_of_node(data_);
    }
    choose_predicted_relations(data_, options());
    data_.dropped_edges += reading_.dropped_edges;
    note_dropped_edges(data_, options());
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
      data_.features =
          read_stored_features(source.path, *source.manifest, asked_.checks, reading_.holders);
    } else {
      data_.features = read_features(source.path, reading_, asked_.checks, stored.features);
    }
    Schema& schema = reading_.schema;
    was_table_ = schema.has_feature_table;
    if (!asked_.reads_features) {
      data_.features.reset();
    } else if (data_.features->columns() == 0) {
      const std::string stem = lower_case(source.path.filename().string());
      if (!stem.starts_with("nodes.") && files_.edges && data_.level == Level::nodes &&
          !is_same_file(source.path, files_.labels.path)) {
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
      const Graph stored = read_stored_graph(source.path, *manifest, checks, reading_.holders);
      data_.graph = stored.in_direction(direction);
      if (files_.edge_features && reading_.lists_edges && files_.edge_features.manifest) {
        reading_.listed = list_edges(stored);
      }
    } else {
      data_.graph = read_graph(source.path, reading_);
    }
    if (manifest && data_.graph.weighted()) reading_.schema.weight = manifest->schema.weight;
    if (Nodes& nodes = reading_.nodes; asked_.nodes && nodes.is_open && !nodes.names) {
      nodes = {std::max(nodes.count, asked_.nodes), nodes.first};
      reading_.without_ids.push_back({"the features", "features", true});
    }
  }

  void read_edge_values() {
    const Source& features = files_.edge_features;
    const bool follows_list = reading_.listed.has_value();
    ListedEdges listed = reading_.listed ? std::move(*reading_.listed) : list_edges(data_.graph);
    const std::optional<EdgeFile>& file = reading_.edge_file;
    DatasetOptions asked = asked_;
    asked.files = options();
    asked.files.label_columns = asked_.files.label_columns;
    asked.files.edge_features = features ? features.path : asked_.files.edge_features;
    if (data_.level == Level::edges && asked_.needs == Needs::labels) {
      require_edges(listed, data_.graph_source);
    }
    if (file) {
      read_edge_task(data_, *file, extras_, asked);
      if (keeps_list_) listed.times = EdgeValues(*file, options()).times();
    }
    const bool is_labelled = data_.level == Level::edges && data_.task != Task::link;
    if (features && (asked_.reads_edge_features || is_labelled)) {
      if (!follows_list) {
        fail_in(features.path,
                "its rows follow a list of edges, which the graph's file is not; give the edges as "
                "a table or an array");
      }
      require_row_order(files_.edges.path, "put the edge features among its columns");
      read_edge_features(features.path, options(), reading_.holders, data_);
      if (const Index rows = edge_features_of(data_).rows(); rows != listed.size()) {
        fail_in(features.path,
                fmt::format("the edge features have {} rows for {} edges; give each edge one", rows,
                            listed.size()));
      }
    }
    const bool is_array = data_.schema.edge_features.empty();
    if (const auto& kept = features.manifest;
        kept && is_array && data_.edge_features &&
        starts_of(kept->schema.edge_features).back() == width_of(data_.edge_features)) {
      data_.schema.edge_features = kept->schema.edge_features;
    }
    if (is_array && asked_.reads_edge_features) choose_edge_features(data_, options());
    if (keeps_list_) {
      data_.listed = std::move(listed);
      if (file && extras_.relation) read_relations(*file);
    } else if (data_.edge_features) {
      place_edge_features(data_, data_.graph, listed.view());
    }
  }

  void read_relations(const EdgeFile& file) {
    std::vector<Relation>& relations = data_.schema.relations;
    if (options().trained) relations = options().trained->relations;
    ListedEdges listed = listed_of(data_);
    listed.relations =
        number_relations(EdgeValues(file, options()).relations(), file, options(), relations);
    std::vector<NodeId> known = all_up_to(listed.size());
    data_.dropped_edges =
        static_cast<Index>(std::erase_if(known, [&](NodeId e) { return listed.relations[e] < 0; }));
    data_.listed = std::move(listed);
    if (data_.dropped_edges > 0) take_edges(data_, known);
  }

  void read_node_times() {
    for (const Source* source : {&files_.labels, &files_.features, &files_.split}) {
      if (data_.times.empty()) data_.times = read_times(source->path, reading_);
    }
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
    ExpectedLabels expected = expected_labels(asked_);
    if (manifest && !expected.task) expected.task = manifest->task;
    expected.are_settled = manifest.has_value();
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
    const bool have_labels = data_.labels && data_.level == Level::nodes;
    if (have_labels) require_labels_to_meet_edges(data_, files_.labels.path);
    if (options().ids) return;
    if (data_.nodes.names) return refuse_mistyped_name(data_);
    const std::vector<std::uint8_t> has_edges = nodes_with_edges(data_.graph);
    const std::vector<NodeId> rows = rows_where(data_.graph.nodes(), [&](Index node) {
      return has_edges[node] != 0 || (have_labels && is_labelled(data_.labels, node));
    });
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
        data_.level != Level::edges && asked_.labels == LabelUse::read) {
      leave_out_leaks(data_, options().text.observer);
    }
  }

  void settle_weights() {
    const std::optional<Schema>& trained = options().trained;
    const std::string& choice = options().weight_column;
    if (choice == no_column || (choice.empty() && trained && !trained->weighted)) {
      data_.graph = data_.graph.without_weights();
      data_.schema.weight = {};
      if (data_.listed) data_.listed->weights.clear();
    }
  }

  const DatasetFiles& files_;
  const DatasetOptions& asked_;
  EdgeExtras extras_;
  Reading reading_;
  Dataset data_;
  bool keeps_list_;
  bool was_table_ = false;
};

void require_readable(const Path& path) {
  if (typed_format_of(path)) std::ignore = Table(path, {"features"});
}

/// Where --label-columns names columns of the edges, the nodes' table need not have them.
bool have_labels(const Source& source, const ReadOptions& options, const EdgeExtras& extras) {
  if (!source || !extras.labels || options.label_columns.empty() || !is_table(source)) {
    return bool{source};
  }
  TableRole role{"labels"};
  role.expect(options.label_columns);
  return Table(source.path, role).find_named(options.label_columns.front()).has_value();
}

/// The files of labels and of the split are the nodes', but for a split that names edges.
void leave_nodes_labels(DatasetFiles& files, const ReadOptions& options, Level level) {
  const Source split = std::exchange(files.split, {});
  files.labels = {};
  if (level != Level::edges || !split) return;
  if (is_table(split) && names_ends(Table(split.path, edge_role({})))) {
    files.split_of_edges = split.path;
  } else if (!options.split.empty()) {
    fail_in(split.path, "the task is on edges; give it the columns source, target and split");
  }
}

Dataset read_plain(DatasetFiles files, const DatasetOptions& options, const Path& place) {
  const ReadOptions& chosen = options.files;
  Dataset task;
  task.graph_source = files.edges.path;
  EdgeExtras extras;
  if (options.reads_structure) {
    extras = edge_extras_in(files.edges.path, chosen);
    choose_task(task, options, have_labels(files.labels, chosen, extras), extras);
    if (!files.graphs.empty() && !options.level && task.task != Task::link) {
      task.level = Level::graphs;
    }
    if (chosen.trained && !chosen.trained->relations.empty() && !extras.relation) {
      fail_in(files.edges.path, "the model reads each edge's type; add the column relation");
    }
  }
  if (options.needs == Needs::features) require(files.features, "features", place);
  if (options.needs == Needs::labels) {
    // A table that cannot be read seems to have no labels, but its own error says more.
    if (!files.labels && is_table(files.features)) require_readable(files.features.path);
    if (!files.labels && extras.why_unread) std::rethrow_exception(extras.why_unread);
    if (task.level == Level::nodes) require(files.labels, "labels", place);
    if (!chosen.trained) refuse_unread_files(files, chosen, !extras.split);
  }
  if (task.level != Level::nodes) leave_nodes_labels(files, chosen, task.level);
  return DatasetReader(files, options, std::move(task), extras).read();
}

}  // namespace

Dataset read_dataset(const Path& path, const DatasetOptions& given) {
  DatasetOptions options = given;
  // What Vicinal wrote is spelt its own way.
  if (!is_there(path / manifest_name)) add_trained_spellings(options.files);
  const DatasetFiles files = find_files(path, options.files);
  require_same_files(options.holders, files);
  const Path& place = path.empty() ? options.files.edges : path;
  if (files.layout == FolderLayout::plain) return read_plain(files, options, place);
  const bool is_typed =
      files.layout == FolderLayout::typed || files.layout == FolderLayout::triples;
  if (!is_typed && options.task == Task::link) {
    fail_in(place, "its labels are of whole graphs; leave out --task link");
  }
  Dataset data = is_typed ? read_typed_folder(files, options) : read_graph_set(files, options);
  if (options.needs == Needs::labels && !data.labels && data.task != Task::link) {
    fail_in(place,
            "none of its tables has a column named label; name one with --label-columns, or "
            "predict its edges with --task link");
  }
  if (options.level && options.level != data.level) {
    fail_in(place, fmt::format("the model labels each {}, which this data set is not made for",
                               noun_of(*options.level)));
  }
  return data;
}

Dataset read_nodes_alone(const Path& path, const DatasetOptions& options) {
  DatasetFiles files{.features = {path}};
  if (options.labels != LabelUse::unread && has_label_columns(path, options.files)) {
    files.labels = {path};
    if (options.files.split != no_column && has_split_columns(path, options.files)) {
      files.split = {path};
    }
  }
  DatasetOptions alone = options;
  alone.reads_edge_features = false;
  alone.files.edge_features = no_column;
  return DatasetReader(files, alone).read();
}

}  // namespace vicinal
