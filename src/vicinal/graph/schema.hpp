// What a data set's files called things, and how they were read. A converted data set and a trained
// model keep it, so that other files can be read the same way.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "vicinal/core/base.hpp"

namespace vicinal {

struct TableColumn {
  std::string name = {};  ///< empty without a header
  Index place = -1;       ///< from 0; or -1 if there is no such column

  explicit operator bool() const { return place >= 0; }
  /// "'age'" or "column 3", for messages.
  std::string describe() const;
};

/// A number, a vector in one cell, or a category, which becomes a feature for each of its values.
struct FeatureColumn : TableColumn {
  Index width = 1;
  std::vector<std::string> categories = {};
};

/// What tells categories apart: not their letters' case or width, nor a period at the end.
std::string category_key(std::string_view category);

struct Schema {
  TableColumn source = {};
  TableColumn target = {};
  TableColumn weight = {};
  Index edge_table_width = 0;
  bool weighted = false;
  bool symmetric = false;
  bool ids_from_0 = false;
  std::vector<std::string> edge_features = {};  ///< the names of their columns, if they have any

  TableColumn id = {};                       ///< of the features' table
  std::vector<FeatureColumn> features = {};  ///< empty for an array that is taken whole
  Index feature_file_width = 0;
  bool has_feature_table = false;
  std::vector<std::string> labels = {};  ///< the names of their columns, if they have any

  /// The options that say how the files are spelt, as they were given.
  std::map<std::string, std::string> options = {};

  bool names_features() const { return !features.empty() && !features.front().name.empty(); }
};

/// As JSON, which docs/formats.md describes.
std::string to_json(const Schema& schema);
/// Throws an InputError if it is damaged.
Schema parse_schema(std::string_view json);

}  // namespace vicinal
