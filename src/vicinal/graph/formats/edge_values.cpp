#include "vicinal/graph/formats/edge_values.hpp"

#include <fmt/format.h>

#include "vicinal/graph/feature_columns.hpp"
#include "vicinal/graph/formats/feature_table.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/graph/formats/read_graph.hpp"
#include "vicinal/graph/formats/read_times.hpp"
#include "vicinal/graph/formats/together.hpp"
#include "vicinal/graph/leaks.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/io/file_kind.hpp"

namespace vicinal {
namespace {

/// With the edges' features where a reader looks for the nodes'.
ReadOptions as_of_nodes(ReadOptions options) {
  options.feature_columns = options.edge_feature_columns;
  options.id_column.clear();
  options.edges = options.labels = options.split = options.graphs = "";
  if (auto& trained = options.trained) {
    trained->features = trained->edge_features;
    trained->feature_file_width = trained->edge_table_width;
    trained->has_feature_table = true;
  }
  return options;
}

Dataset rows_of_features(const Dataset& data) {
  return {.graph = with_nodes({}, edge_features_of(data).rows()),
          .features = data.edge_features,
          .schema = {.features = data.schema.edge_features, .has_feature_table = true},
          .features_source = data.graph_source};
}

void take_features(const Dataset& rows, Dataset& data) {
  data.edge_features = rows.features;
  data.schema.edge_features = rows.schema.features;
}

Features rows_of_array(const NpyFile& file, const Holders& holders) {
  const Shape& shape = file.shape();
  if (shape.empty() || shape.size() > 2 || (shape.size() == 2 && shape[1] == 0)) {
    file.fail(fmt::format("its shape is {}; save a row for each edge", to_string(shape)));
  }
  const Index width = shape.size() == 2 ? shape[1] : 1;
  const ItemRange own = holders.part().of(shape[0]);
  Tensor rows;
  read_together(holders, [&] {
    rows = file.read(DType::float32, {own.first * width, own.end * width})
               .reshape({own.size(), width});
    if (const auto flaw = find_not_finite(rows)) {
      file.fail(flaw->complaint(own.first + flaw->row, Level::edges));
    }
  });
  return Features::of_ranges(rows, holders, shape[0]);
}

}  // namespace

EdgeExtras edge_extras_in(const Path& path, const ReadOptions& given) try {
  if (given.as_format_1) return {};
  if (!is_edge_table(path, given)) return {.are_bare = true};
  ReadOptions options = given;
  options.text.observer = {};
  const Table table(path, edge_role(options), options.text);
  const std::vector<Index> labels = find_edge_label_columns(table, options);
  const auto is_weight = [&](Index column) {
    return options.weight_column.empty() ? is_usual_weight_name(table.name(column))
                                         : table.find_chosen(options.weight_column) == column;
  };
  EdgeExtras extras{.relation = find_relation_column(table, options).has_value(),
                    .labels = !labels.empty(),
                    .split = options.split != no_column && has_named_split(table, options),
                    .weight_is_label = std::ranges::any_of(labels, is_weight),
                    .are_bare = table.columns() == 2 || (table.columns() == 3 && is_weight(2))};
  std::ranges::copy_if(options.ignored_columns, std::back_inserter(extras.ignored),
                       [&](const std::string& name) { return table.find_named(name).has_value(); });
  return extras;
} catch (const InputError&) {
  return {.why_unread = std::current_exception()};
}

EdgeValues::EdgeValues(const EdgeFile& file, const ReadOptions& options, bool are_labelled)
    : file_(file),
      options_(as_of_nodes(options)),
      are_labelled_(are_labelled),
      lines_(std::make_shared<std::vector<Index>>()) {
  for (const Index line : file.lines) {
    if (lines_->empty() || lines_->back() != line) lines_->push_back(line);
    rows_.push_back(static_cast<NodeId>(lines_->size() - 1));
  }
  options_.features = file.path;
  if (are_labelled) options_.labels = file.path;
  if (file.took_header) options_.text.with_header.emplace_back("edges");
}

Reading EdgeValues::reading() const {
  return {.options = options_,
          .holders = file_.holders,
          .nodes = {.count = std::ssize(*lines_), .first = 1, .level = Level::edges},
          .edge_rows = EdgeRows{file_.role, lines_}};
}

Tensor EdgeValues::for_each_edge(const Tensor& rows) const {
  return rows_.size() == lines_->size() ? rows : take_rows(rows, Tensor::of(rows_));
}

Features EdgeValues::for_each_edge(const Features& rows) const {
  return rows_.size() == lines_->size() ? rows : rows.of_rows(Tensor::of(rows_));
}

Tensor EdgeValues::for_each_line(const Tensor& rows) const {
  if (rows_.size() == lines_->size()) return rows;
  return take_rows(rows, Tensor::of(places_in(rows_, std::ssize(*lines_))));
}

StringList EdgeValues::relations() const {
  Reading own = reading();
  NodeTable rows(file_.path, {}, own);
  rows.read(std::vector{file_.columns.relation.value_or(0)}, Cells::words, "the relation");
  StringList names;
  for (const NodeId row : rows_) {
    if (rows.word(row).empty()) rows.fail(row, "the relation is missing; give every edge one");
    names.push_back(rows.word(row));
  }
  return names;
}

std::vector<std::string> EdgeValues::ids() const {
  if (!file_.columns.id) return {};
  Reading own = reading();
  NodeTable rows(file_.path, {}, own);
  rows.read(std::vector{*file_.columns.id}, Cells::words, "the id");
  std::vector<std::string> all;
  all.reserve(rows_.size());
  for (const NodeId row : rows_) all.emplace_back(rows.word(row));
  return all;
}

std::vector<double> EdgeValues::times() const {
  Reading own = reading();
  return take_items(read_times(file_.path, own), rows_);
}

Tensor EdgeValues::split(Index& offered, const Tensor& labels) const {
  Reading own = reading();
  own.options.split = file_.path;
  const Tensor needed =
      labels ? for_each_line(labels) : Tensor::of(std::vector<NodeId>(lines_->size()));
  const Tensor parts = read_split(file_.path, own, needed);
  offered = std::max(offered, own.splits);
  return for_each_edge(parts);
}

void EdgeValues::read_labels(Dataset& data, const ExpectedLabels& expected) const {
  Reading own = reading();
  if (file_.columns.has_split) own.options.split = file_.path;
  const Labels labels = vicinal::read_labels(file_.path, own, expected);
  data.labels = for_each_edge(labels.values);
  data.task = labels.task;
  data.classes = output_width(labels);
  data.class_names = labels.class_names;
  data.schema.labels = own.schema.labels;
}

void EdgeValues::read_features(Dataset& data, bool are_for_labels) const {
  if (!file_.has_header && options_.feature_columns.empty() &&
      (!options_.trained || options_.trained->features.empty())) {
    return;
  }
  Reading own = reading();
  std::vector<Index> taken = file_.columns.others;
  const EdgeColumns& columns = file_.columns;
  taken.insert(taken.end(), {columns.source, columns.target, columns.direction.value_or(-1)});
  // An edge's own weight and type may say what it is.
  if (!are_for_labels) {
    taken.insert(taken.end(), {columns.weight.value_or(-1), columns.relation.value_or(-1)});
  }
  own.edge_rows = {file_.role, lines_, taken};
  if (columns.has_split) own.options.split = file_.path;
  const Features rows = read_feature_table(file_.path, own, {});
  if (rows.columns() == 0) return;
  data.edge_features = for_each_edge(rows);
  data.schema.edge_features = own.schema.features;
  if (!are_labelled_ || !data.labels || options_.trained || !options_.feature_columns.empty()) {
    return;
  }
  Dataset labelled = rows_of_features(data);
  std::tie(labelled.labels, labelled.task, labelled.class_names) =
      std::tie(data.labels, data.task, data.class_names);
  leave_out_leaks(labelled, options_.text.observer);
  take_features(labelled, data);
}

void read_edge_features(const Path& path, const ReadOptions& options, const Holders& holders,
                        Dataset& data) {
  const FileKind kind = kind_of_file(path);
  const ReadObserver& observer = options.text.observer;
  if (kind == FileKind::npy) {
    data.edge_features = rows_of_array(NpyFile(path, observer), holders);
  } else if (kind == FileKind::npz) {
    const NpzFile archive(path, observer);
    const auto array = edge_features_in(archive);
    if (!array) archive.fail_missing("edge features", "edge_attr");
    data.edge_features = rows_of_array(*array, holders);
  } else {
    TableRole role = edge_role(options);
    role.name = "edge-features";
    role.least_columns = 1;
    const Table table(
        path, role,
        {.with_header = options.text.with_header, .without_header = options.text.without_header});
    for (Index column = 0; column < table.columns(); ++column) {
      if (!table.knows(column)) continue;
      fail_in(path, "its rows name their edges; give it as --edges, with the features beside them");
    }
    Reading own{as_of_nodes(options), holders};
    own.nodes.level = Level::edges;
    own.edge_rows = EdgeRows{role};
    data.edge_features = read_feature_table(path, own, {});
    if (width_of(data.edge_features) == 0) {
      fail_in(path, "it has no columns; give each edge a feature");
    }
    data.schema.edge_features = own.schema.features;
  }
}

void choose_edge_features(Dataset& data, const ReadOptions& given) {
  if (!data.edge_features) {
    if (given.edge_feature_columns.empty()) return;
    fail_in(data.graph_source, "it has no columns for --edge-feature-columns to choose from");
  }
  ReadOptions options = as_of_nodes(given);
  options.ignored_columns.clear();
  Dataset rows = rows_of_features(data);
  if (options.trained) {
    match_feature_columns(rows, *options.trained);
  } else {
    choose_feature_columns(rows, options);
  }
  take_features(rows, data);
}

}  // namespace vicinal
