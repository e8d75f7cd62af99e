// What a data set's files called things, and how they were read. A converted data set and a trained
// model keep it, so that other files can be read the same way.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "vicinal/core/base.hpp"
#include "vicinal/io/time.hpp"

namespace vicinal {

struct TableColumn {
  std::string name = {};  ///< empty without a header
  Index place = -1;       ///< from 0; or -1 if there is no such column

  explicit operator bool() const { return place >= 0; }
  /// "'age'" or "column 3", for messages.
  std::string describe() const;
};

/// A number, a vector in one cell, a date, or a category, which becomes a feature for each of its
/// values.
struct FeatureColumn : TableColumn {
  Index width = 1;  ///< with the flag
  std::vector<std::string> categories = {};
  bool is_date = false;
  std::optional<DateOrder> date_order = {};
  bool has_serials = false;  ///< whether a number in it is a spreadsheet's count of days
  bool has_gaps = false;     ///< whether its last feature is a flag for those
  bool is_boolean = false;
  std::vector<float> fill = {};  ///< what stands in a gap, once it is fitted; before, zeros

  Index values() const { return has_gaps ? width - 1 : width; }
};

/// A type of edge.
struct Relation {
  std::string name;
  Index source_type = 0;
  Index target_type = 0;
  bool is_predicted = true;  ///< by a task on edges
};

/// What tells categories apart: not their letters' case or width, nor a final . or .0
std::string category_key(std::string_view category);

struct Schema {
  TableColumn source = {};
  TableColumn target = {};
  TableColumn weight = {};
  TableColumn relation = {};
  Index edge_table_width = 0;
  bool weighted = false;
  bool symmetric = false;
  bool ids_from_0 = false;
  std::vector<FeatureColumn> edge_features = {};  ///< empty for an array

  TableColumn id = {};                       ///< of the features' table
  std::vector<FeatureColumn> features = {};  ///< empty for an array that is taken whole
  Index feature_file_width = 0;
  bool has_feature_table = false;
  std::vector<std::string> labels = {};  ///< the names of their columns, if they have any

  /// The options that say how the files are spelt, as they were given.
  std::map<std::string, std::string> options = {};

  std::vector<Relation> relations = {};  ///< in the order of their names; empty without types
  /// Of each type of node, in the order of their names. Only that, the features and the labels
  /// count.
  std::vector<Schema> types = {};
  std::string name = {};  ///< of such a type
  Index labelled_type = 0;

  bool names_features() const { return !features.empty() && !features.front().name.empty(); }
};

/// As JSON, which docs/formats.md describes.
std::string to_json(const Schema& schema);
/// Throws an InputError if it is damaged.
Schema parse_schema(std::string_view json);

}  // namespace vicinal
