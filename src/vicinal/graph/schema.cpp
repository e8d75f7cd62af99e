#include "vicinal/graph/schema.hpp"

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/json.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

using SchemaJson = nlohmann::ordered_json;

[[noreturn]] void reject_schema() {
  throw InputError("its account of the columns is damaged");
}

SchemaJson json_of(const TableColumn& column) {
  return column ? SchemaJson{{"name", column.name}, {"place", column.place}} : SchemaJson();
}

Index size_in(const SchemaJson& json, Index least = 0) {
  const Index size = count_in(json);
  if (size < least || size > most_nodes) reject_schema();
  return size;
}

TableColumn column_in(const SchemaJson& json) {
  return json.is_null() ? TableColumn() : TableColumn{json.at("name"), size_in(json.at("place"))};
}

}  // namespace

std::string TableColumn::describe() const {
  return name.empty() ? fmt::format("column {}", place + 1) : quote(name);
}

std::string category_key(std::string_view category) {
  if (category.size() > 1 && category.ends_with('.')) category.remove_suffix(1);
  // Single letters are codes, in which a and A may well differ.
  const std::string narrow = with_narrow_letters(category);
  return narrow.size() == 1 ? narrow : lower_case(narrow);
}

std::string to_json(const Schema& schema) {
  SchemaJson features = SchemaJson::array();
  for (const FeatureColumn& column : schema.features) {
    SchemaJson& entry = features.emplace_back(json_of(column));
    entry["width"] = column.width;
    if (!column.categories.empty()) entry["categories"] = column.categories;
  }
  const SchemaJson json{{"source", json_of(schema.source)},
                        {"target", json_of(schema.target)},
                        {"weight", json_of(schema.weight)},
                        {"edge_table_width", schema.edge_table_width},
                        {"weighted", schema.weighted},
                        {"symmetric", schema.symmetric},
                        {"ids_from_0", schema.ids_from_0},
                        {"edge_features", schema.edge_features},
                        {"id", json_of(schema.id)},
                        {"features", features},
                        {"feature_file_width", schema.feature_file_width},
                        {"has_feature_table", schema.has_feature_table},
                        {"labels", schema.labels},
                        {"options", schema.options}};
  return json.dump(-1, ' ', false, SchemaJson::error_handler_t::replace);
}

Schema parse_schema(std::string_view text) try {
  const auto json = SchemaJson::parse(text);
  Schema schema{.source = column_in(json.at("source")),
                .target = column_in(json.at("target")),
                .weight = column_in(json.at("weight")),
                .edge_table_width = size_in(json.at("edge_table_width")),
                .weighted = json.at("weighted"),
                .symmetric = json.at("symmetric"),
                .ids_from_0 = json.at("ids_from_0"),
                .edge_features = json.value("edge_features", std::vector<std::string>()),
                .id = column_in(json.at("id")),
                .feature_file_width = size_in(json.at("feature_file_width")),
                .has_feature_table = json.at("has_feature_table"),
                .labels = json.at("labels"),
                .options = json.at("options")};
  for (const SchemaJson& entry : json.at("features")) {
    const FeatureColumn& column = schema.features.emplace_back(
        FeatureColumn{column_in(entry), size_in(entry.at("width"), 1),
                      entry.value("categories", std::vector<std::string>())});
    const bool fits = column.categories.empty() || std::ssize(column.categories) == column.width;
    if (!fits || column.place >= schema.feature_file_width) reject_schema();
  }
  return schema;
} catch (const SchemaJson::exception&) {
  reject_schema();
}

}  // namespace vicinal
