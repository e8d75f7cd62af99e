#include "vicinal/graph/formats/typed_folder.hpp"

#include <cmath>
#include <map>

#include <fmt/format.h>

#include "vicinal/graph/formats/edge_task.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/named_edges.hpp"
#include "vicinal/graph/formats/together.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

std::string stem_of(const Path& path) {
  const std::string name = path.filename().string();
  return name.substr(0, name.find('.'));
}

/// With `count` rows, all without a label or a part, and these from `first` on.
Tensor among_blanks(const Tensor& rows, Index first, Index count, float blank) {
  Tensor all = with_rows(rows, count);
  if (all.dtype() == DType::float32) {
    std::ranges::fill(all.span<float>(), blank);
  } else {
    std::fill_n(all.storage().data.get(), count * row_bytes(all), std::byte{0xff});
  }
  std::copy_n(rows.storage().data.get(), rows.shape()[0] * row_bytes(rows),
              all.storage().data.get() + first * row_bytes(rows));
  return all;
}

/// The same of features, whose blanks are all one row of zeros with the first holder.
Features among_blanks(const Features& features, Index first, Index count) {
  const Holders& holders = features.holders();
  const Tensor held = features.held();
  if (!holders.are_several()) return Features(among_blanks(held, first, count, 0));
  std::vector<NodeId> places(count, holders->rank() == 0 ? static_cast<NodeId>(held.rows()) : -1);
  for (Index row = 0; row < features.rows(); ++row) places[first + row] = features.place_of(row);
  return {among_blanks(held, 0, held.rows() + 1, 0), holders, Tensor::of(places)};
}

class TypedReader {
 public:
  TypedReader(const DatasetFiles& files, const DatasetOptions& asked)
      : files_(files),
        asked_(asked),
        options_(asked.files),
        are_triples_(files.layout == FolderLayout::triples) {}

  Dataset read() && {
    data_.graph_source = files_.folder.empty() ? files_.edges.path : files_.folder;
    name_types();
    for (const Path& path : files_.edge_tables) read_edges(path);
    read_types();
    find_ends();
    number_nodes();
    data_.direction = options_.direction;
    data_.graph = Graph::in_parts(asked_.holders, data_.nodes.count.value_or(0), listed_.view(),
                                  options_.direction);
    read_task();
    data_.listed = std::move(listed_);
    if (const Path split = options_.split; data_.level == Level::edges && !split.empty()) {
      data_.split = split == no_column ? Tensor() : read_edge_split(split, options_, data_);
    }
    choose_predicted_relations(data_, options_);
    note_dropped_edges(data_, options_);
    data_.schema.options = options_.spellings;
    return std::move(data_);
  }

 private:
  struct EdgePart {
    NamedEdges named;
    EdgeExtras extras;
    Relation relation;
    Index first = 0;  ///< among all listed edges
  };

  /// The sources' type, the relation's name, and the targets' type.
  std::array<std::string, 3> parts_of(const Path& path) const {
    if (const auto& types = options_.node_types; types && !types->empty()) {
      return {types->front(), fmt::format("{}__to__{}", types->front(), types->back()),
              types->back()};
    }
    const std::string stem = stem_of(path);
    if (stem.starts_with("part-") || stem == "_SUCCESS") {
      fail_in(path.parent_path(), "it holds the parts of one table; add .parquet to its name");
    }
    const std::size_t first = stem.find("__");
    const std::size_t last = stem.rfind("__");
    if (first == 0 || first >= last || last + 2 == stem.size()) {
      fail_in(path, "its name must be SOURCE__RELATION__TARGET, with two underscores each time");
    }
    return {stem.substr(0, first), stem, stem.substr(last + 2)};
  }

  void name_types() {
    const auto add = [&](const std::string& name, const Path& path) {
      if (!tables_.try_emplace(name, path).second && !path.empty()) {
        fail_in(path, fmt::format("there is another table of {}; keep one", quote(name)));
      }
      if (name.find(type_mark) < name.size()) {
        fail_in(data_.graph_source, "a type's name has a colon; rename it");
      }
    };
    for (const Path& path : files_.node_tables) add(are_triples_ ? "" : stem_of(path), path);
    for (const Path& path : files_.edge_tables) {
      for (const int end : {0, 2}) add(are_triples_ ? "" : parts_of(path).at(end), "");
    }
    if (const auto& trained = options_.trained) {
      data_.schema.relations = trained->relations;
      for (const auto& [name, path] : tables_) {
        if (are_triples_ ? trained->types.empty()
                         : std::ranges::count(trained->types, name, &Schema::name) > 0) {
          continue;
        }
        fail_in(data_.graph_source, fmt::format("the model knows no nodes of type {}; remove their "
                                                "files, or train again",
                                                quote(name)));
      }
      for (const Schema& type : trained->types) add(type.name, "");
    }
  }

  Index number_of(const std::string& type) const {
    return std::distance(tables_.begin(), tables_.find(type));
  }

  void read_edges(const Path& path) {
    if (are_triples_) {
      parts_.push_back({read_named_edges(path, options_, true, {}, asked_.holders)});
      return;
    }
    const auto [source, name, target] = parts_of(path);
    ReadOptions own = options_;
    own.trained.reset();
    own.relation_column = no_column;
    const EdgeExtras extras = edge_extras_in(path, options_);
    if (extras.weight_is_label) own.weight_column = no_column;
    parts_.push_back({read_named_edges(path, own, false, {source, target}, asked_.holders),
                      extras,
                      {name, number_of(source), number_of(target)}});
    std::vector<Relation>& relations = data_.schema.relations;
    if (options_.trained) return;
    if (std::ranges::count(relations, name, &Relation::name) > 0) {
      fail_in(path, "there is another table of these edges; keep one");
    }
    relations.push_back(parts_.back().relation);
    std::ranges::sort(relations, {}, &Relation::name);
  }

  /// An option's columns are those of whichever tables have them.
  DatasetOptions options_for(const std::string& type, const Path& path, Index number) {
    DatasetOptions own = asked_;
    ReadOptions& files = own.files = {.ids = options_.ids,
                                      .unlabelled = options_.unlabelled,
                                      .split_index = options_.split_index,
                                      .takes_all_splits = options_.takes_all_splits,
                                      .split_column = options_.split_column,
                                      .time_columns = options_.time_columns,
                                      .text = options_.text};
    if (options_.split == no_column) files.split = no_column;
    TableRole role{"features"};
    role.expect({type, type + "_id"});
    const Table table(path, role, {options_.text.with_header, options_.text.without_header});
    const auto found = [&](const std::vector<std::string>& names) {
      std::vector<std::string> present;
      std::ranges::copy_if(names, std::back_inserter(present),
                           [&](const auto& name) { return table.find_named(name).has_value(); });
      used_.insert(used_.end(), present.begin(), present.end());
      return present;
    };
    files.feature_columns = found(options_.feature_columns);
    files.ignored_columns = found(options_.ignored_columns);
    files.date_columns = options_.date_columns;
    files.label_columns = found(options_.label_columns);
    const auto ids = found({options_.id_column, type + "_id", type});
    if (!ids.empty() && (ids[0] == options_.id_column || !table.find_named("id"))) {
      files.id_column = ids[0];
    }
    const bool may_have_labels = asked_.task != Task::link && asked_.level != Level::edges &&
                                 files.label_columns.size() == options_.label_columns.size();
    if (!may_have_labels) own.labels = LabelUse::unread;
    if (const auto& trained = options_.trained) {
      files.trained = trained->types.empty() ? *trained : trained->types[number];
      own.reads_features = !files.trained->features.empty();
      if (number != trained->labelled_type) own.labels = LabelUse::unread;
    }
    own.reads_features = own.reads_features && options_.features != no_column;
    return own;
  }

  void read_types() {
    for (const auto& [name, path] : tables_) {
      const Index number = std::ssize(types_);
      Dataset& type = types_.emplace_back(
          path.empty() ? nodes_of_edges(number)
                       : read_nodes_alone(path, options_for(name, path, number)));
      sort_nodes_by_name(type);
      type.schema.name = name;
      const auto& trained = options_.trained;
      if (!trained || trained->types.empty() || type.features ||
          trained->types[number].features.empty()) {
        continue;
      }
      fail_in(data_.graph_source,
              fmt::format("the model reads features of {}; add nodes/{}.csv", quote(name), name));
    }
    for (const EdgePart& part : parts_) {
      used_.insert(used_.end(), part.extras.ignored.begin(), part.extras.ignored.end());
    }
    for (const auto* chosen : {&options_.feature_columns, &options_.ignored_columns}) {
      for (const std::string& name : *chosen) {
        if (std::ranges::count(used_, name) > 0) continue;
        fail_in(data_.graph_source,
                fmt::format("none of its tables has a column {}; give one that does", quote(name)));
      }
    }
  }

  Dataset nodes_of_edges(Index type) const {
    std::vector<const StringList*> ends;
    for (const auto& [named, extras, relation, first] : parts_) {
      if (relation.source_type == type) ends.push_back(&named.sources);
      if (relation.target_type == type) ends.push_back(&named.targets);
    }
    NameIndex names = distinct_names(asked_.holders, ends);
    require_one_spelling(data_.graph_source, names.names());
    return {.graph = with_nodes({}, names.size()),
            .nodes = nodes_called(std::move(names), Nodes::Order::made_up)};
  }

  std::vector<NodeId> relations_of(const EdgePart& part) {
    const NamedEdges& named = part.named;
    if (are_triples_ && !named.file.columns.relation) {
      return std::vector<NodeId>(named.sources.size());
    }
    std::vector<Relation>& relations = data_.schema.relations;
    if (are_triples_) return number_relations(named.relations, named.file, options_, relations);
    StringList name;
    if (named.sources.size() > 0) name.push_back(part.relation.name);
    const std::vector<NodeId> number = number_relations(name, named.file, options_, relations);
    std::vector<NodeId> all(named.sources.size(), number.empty() ? 0 : number.front());
    return all;
  }

  /// -1 if the edge is to be dropped.
  NodeId find_end(const EdgeFile& file, Index edge, Index type, std::string_view id,
                  const char* what) const {
    if (const auto node = row_of(types_[type].nodes, id)) {
      return static_cast<NodeId>(starts_[type] + *node);
    }
    if (options_.drops_unknown_edges) return -1;
    fail_at(
        file.path, file.lines[edge],
        fmt::format("{} is {}, which {} does not list; add it there, or add --unknown-edges drop",
                    what, quote(id), types_[type].features_source.string()));
  }

  void find_ends() {
    for (const Dataset& type : types_) {
      starts_.push_back(starts_.back() + type.graph.nodes());
      if (starts_.back() > most_nodes) {
        fail_in(data_.graph_source, "it has more nodes than the limit of 2147483647");
      }
    }
    if (are_triples_ && data_.schema.relations.empty()) name_relations();
    const auto has_weights = [](const EdgePart& part) { return !part.named.weights.empty(); };
    const bool is_weighted = asked_.holders->max(std::ranges::count_if(parts_, has_weights)) > 0;
    for (EdgePart& part : parts_) list_part(part, is_weighted);
  }

  /// Each holder numbers the ends that it has read, and all then get all.
  void list_part(EdgePart& part, bool is_weighted) {
    const Holders& holders = asked_.holders;
    NamedEdges& named = part.named;
    std::vector<NodeId> relations;
    read_together(holders, [&] { relations = relations_of(part); });
    ListedEdges own;
    std::vector<Index> lines;
    read_together(holders, [&] {
      for (Index e = 0; e < named.sources.size(); ++e) {
        const NodeId source =
            find_end(named.file, e, part.relation.source_type, named.sources[e], "the source");
        const NodeId target =
            find_end(named.file, e, part.relation.target_type, named.targets[e], "the target");
        if (std::min({source, target, relations[e]}) < 0) continue;
        own.sources.push_back(source);
        own.targets.push_back(target);
        if (!data_.schema.relations.empty()) own.relations.push_back(relations[e]);
        if (is_weighted) own.weights.push_back(named.weights.empty() ? 1 : named.weights[e]);
        lines.push_back(named.file.lines[e]);
      }
    });
    data_.dropped_edges += holders->sum(named.sources.size() - own.size());
    named = {std::move(named.file)};
    named.file.lines = holders->concatenate(std::move(lines));
    part.first = listed_.size();
    const auto append = [&](auto& all, auto mine) {
      mine = holders->concatenate(std::move(mine));
      all.insert(all.end(), mine.begin(), mine.end());
    };
    append(listed_.sources, std::move(own.sources));
    append(listed_.targets, std::move(own.targets));
    append(listed_.relations, std::move(own.relations));
    append(listed_.weights, std::move(own.weights));
  }

  /// By those that the triples name.
  void name_relations() {
    std::vector<const StringList*> lists;
    lists.reserve(parts_.size());
    for (const EdgePart& part : parts_) lists.push_back(&part.named.relations);
    number_relations(distinct_names(asked_.holders, lists).names(), parts_.front().named.file,
                     options_, data_.schema.relations);
  }

  void number_nodes() {
    if (are_triples_) {
      const Dataset& only = types_.front();
      std::tie(data_.nodes, data_.features, data_.features_source) =
          std::tie(only.nodes, only.features, only.features_source);
      std::vector<Relation> relations = std::move(data_.schema.relations);
      data_.schema = only.schema;
      data_.schema.relations = std::move(relations);
      return;
    }
    NameIndex names;
    for (const Dataset& type : types_) {
      for (Index node = 0; node < type.graph.nodes(); ++node) {
        names.add(type.schema.name + type_mark + type.nodes.id_of(node));
      }
      data_.schema.types.push_back(type.schema);
    }
    data_.nodes = nodes_called(std::move(names), Nodes::Order::made_up);
    data_.types = types_;
  }

  /// Of which there may be one at most.
  template <class Each>
  const Each* the_labelled(const std::vector<Each>& all, const auto& has_labels) const {
    if (std::ranges::count_if(all, has_labels) > 1) {
      fail_in(data_.graph_source,
              "several of its tables have labels; give the ones to learn a name of "
              "their own, and choose that with --label-columns");
    }
    const auto found = std::ranges::find_if(all, has_labels);
    return found == all.end() ? nullptr : &*found;
  }

  void read_task() {
    const Dataset* type =
        the_labelled(types_, [](const Dataset& each) { return bool{each.labels}; });
    EdgeExtras extras{.split = are_triples_};
    for (const EdgePart& part : parts_) {
      extras.labels = extras.labels || part.extras.labels;
      extras.split = extras.split || part.extras.split;
    }
    choose_task(data_, asked_, type != nullptr && !are_triples_, extras);
    if (data_.level == Level::edges && asked_.needs == Needs::labels) {
      require_edges(listed_, data_.graph_source);
    }
    for (const EdgePart& part : parts_) {
      const std::vector<double> times = EdgeValues(part.named.file, options_).times();
      if (!times.empty()) listed_.times.resize(listed_.size(), NAN);
      std::ranges::copy(times, listed_.times.begin() + (times.empty() ? 0 : part.first));
    }
    if (data_.task == Task::link) return read_parts_of_links();
    if (data_.level == Level::edges) return read_edge_labels();
    if (type != nullptr) take_node_labels(*type);
  }

  void take_node_labels(const Dataset& type) {
    const Index number = data_.schema.labelled_type = &type - types_.data();
    const Index first = starts_[number];
    data_.labels = among_blanks(type.labels, first, starts_.back(), NAN);
    if (type.split) data_.split = among_blanks(type.split, first, starts_.back(), NAN);
    std::tie(data_.task, data_.classes, data_.class_names, data_.schema.labels) =
        std::tie(type.task, type.classes, type.class_names, type.schema.labels);
    data_.splits = type.splits;
    if (type.times.empty()) return;
    data_.times.assign(starts_.back(), NAN);
    for (std::size_t i = 0; i < types_.size(); ++i) {
      std::ranges::copy(types_[i].times, data_.times.begin() + starts_[i]);
    }
  }

  void read_parts_of_links() {
    const std::array lists = are_triples_ ? find_split_lists(files_.folder) : std::array<Path, 3>();
    std::vector<Part> split(listed_.size(), Part::none);
    for (const EdgePart& part : parts_) {
      const EdgeFile& file = part.named.file;
      if (are_triples_) {
        std::fill_n(split.begin() + part.first, file.lines.size(),
                    static_cast<Part>(std::ranges::find(lists, file.path) - lists.begin()));
      } else if (part.extras.split) {
        const Tensor own = EdgeValues(file, options_).split(data_.splits);
        std::ranges::copy(own.span<const Part>(), split.begin() + part.first);
      }
    }
    if (std::ranges::count(split, Part::none) < std::ssize(split)) data_.split = Tensor::of(split);
  }

  /// With the features and the split of the same table.
  void read_edge_labels() {
    std::vector<Relation>& relations = data_.schema.relations;
    const EdgePart* part = the_labelled(parts_, [&](const EdgePart& each) {
      const auto own = std::ranges::find(relations, each.relation.name, &Relation::name);
      return options_.trained ? own != relations.end() && own->is_predicted : each.extras.labels;
    });
    if (part == nullptr) {
      fail_in(data_.graph_source, "it lacks the edges that the model labels; add their table");
    }
    for (Relation& relation : relations) {
      relation.is_predicted = relation.name == part->relation.name;
    }
    Dataset own;
    own.level = Level::edges;
    own.graph_source = part->named.file.path;
    read_edge_task(own, part->named.file, part->extras, asked_);
    std::tie(data_.task, data_.classes, data_.class_names, data_.why_no_labels) =
        std::tie(own.task, own.classes, own.class_names, own.why_no_labels);
    data_.splits = own.splits;
    if (!own.edge_ids.empty()) {
      data_.edge_ids.resize(listed_.size());
      std::ranges::move(own.edge_ids, data_.edge_ids.begin() + part->first);
    }
    data_.schema.labels = own.schema.labels;
    data_.schema.edge_features = own.schema.edge_features;
    if (own.labels) data_.labels = among_blanks(own.labels, part->first, listed_.size(), NAN);
    if (own.split) data_.split = among_blanks(own.split, part->first, listed_.size(), 0);
    if (own.edge_features) {
      data_.edge_features = among_blanks(*own.edge_features, part->first, listed_.size());
    }
  }

  const DatasetFiles& files_;
  const DatasetOptions& asked_;
  const ReadOptions& options_;
  bool are_triples_;
  std::map<std::string, Path> tables_;  ///< of each type of node; empty for one that has none
  std::vector<EdgePart> parts_;
  std::vector<Dataset> types_;
  std::vector<Index> starts_{0};
  std::vector<std::string> used_;  ///< the options' columns that some table has
  ListedEdges listed_;
  Dataset data_;
};

}  // namespace

Dataset read_typed_folder(const DatasetFiles& files, const DatasetOptions& options) {
  return TypedReader(files, options).read();
}

}  // namespace vicinal
