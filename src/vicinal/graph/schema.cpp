#include "vicinal/graph/schema.hpp"

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/graph/encoders.hpp"
#include "vicinal/io/json.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/sample.hpp"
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

SchemaJson json_of(const std::vector<FeatureColumn>& columns) {
  SchemaJson all = SchemaJson::array();
  for (const FeatureColumn& column : columns) {
    SchemaJson& entry = all.emplace_back(json_of(TableColumn(column)));
    entry["width"] = column.width;
    if (!column.categories.empty()) entry["categories"] = column.categories;
    if (column.is_date) {
      entry["date"] = !column.date_order                    ? "any"
                      : column.date_order == DateOrder::dmy ? "dmy"
                                                            : "mdy";
    }
    if (column.has_serials) entry["serials"] = true;
    if (column.has_gaps) entry["flags_gaps"] = true;
    if (column.is_boolean) entry["boolean"] = true;
    if (!column.fill.empty()) entry["fill"] = column.fill;
  }
  return all;
}

SchemaJson json_of(const Schema& schema) {
  SchemaJson json{{"source", json_of(schema.source)},
                  {"target", json_of(schema.target)},
                  {"weight", json_of(schema.weight)},
                  {"edge_table_width", schema.edge_table_width},
                  {"weighted", schema.weighted},
                  {"symmetric", schema.symmetric},
                  {"ids_from_0", schema.ids_from_0},
                  {"edge_features", json_of(schema.edge_features)},
                  {"id", json_of(schema.id)},
                  {"features", json_of(schema.features)},
                  {"feature_file_width", schema.feature_file_width},
                  {"has_feature_table", schema.has_feature_table},
                  {"labels", schema.labels},
                  {"options", schema.options}};
  if (schema.relation) json["relation"] = json_of(schema.relation);
  for (const Relation& relation : schema.relations) {
    json["relations"].push_back({{"name", relation.name},
                                 {"source", relation.source_type},
                                 {"target", relation.target_type},
                                 {"predicted", relation.is_predicted}});
  }
  for (const Schema& type : schema.types) json["types"].push_back(json_of(type));
  if (!schema.name.empty()) json["name"] = schema.name;
  if (schema.labelled_type > 0) json["labelled_type"] = schema.labelled_type;
  return json;
}

Index size_in(const SchemaJson& json, Index least = 0, Index most = most_nodes) {
  const Index size = count_in(json);
  if (size < least || size > most) reject_schema();
  return size;
}

TableColumn column_in(const SchemaJson& json) {
  return json.is_null() ? TableColumn() : TableColumn{json.at("name"), size_in(json.at("place"))};
}

std::vector<FeatureColumn> columns_in(const SchemaJson& json, Index table_width) {
  std::vector<FeatureColumn> columns;
  for (const SchemaJson& entry : json) {
    const std::string date = entry.value("date", "");
    FeatureColumn& column = columns.emplace_back(
        FeatureColumn{column_in(entry), size_in(entry.at("width"), 1),
                      entry.value("categories", std::vector<std::string>()), !date.empty()});
    if (date == "dmy" || date == "mdy") {
      column.date_order = date == "dmy" ? DateOrder::dmy : DateOrder::mdy;
    }
    column.has_serials = entry.value("serials", false);
    column.has_gaps = entry.value("flags_gaps", false);
    column.is_boolean = entry.value("boolean", false);
    column.fill = entry.value("fill", std::vector<float>());
    const auto fits = [&](const auto& list) {
      return list.empty() || std::ssize(list) == column.values();
    };
    if (!fits(column.categories) || !fits(column.fill) || column.values() < 1 ||
        column.place >= table_width || (column.is_date && column.values() != date_features) ||
        (!column.categories.empty() && (column.has_gaps || column.is_date))) {
      reject_schema();
    }
  }
  return columns;
}

Schema schema_in(const SchemaJson& json, bool is_type) {
  const SchemaJson none = SchemaJson::array();
  Schema schema{.source = column_in(json.at("source")),
                .target = column_in(json.at("target")),
                .weight = column_in(json.at("weight")),
                .relation = column_in(json.value("relation", SchemaJson())),
                .edge_table_width = size_in(json.at("edge_table_width")),
                .weighted = json.at("weighted"),
                .symmetric = json.at("symmetric"),
                .ids_from_0 = json.at("ids_from_0"),
                .edge_features = columns_in(json.value("edge_features", none), most_nodes),
                .id = column_in(json.at("id")),
                .feature_file_width = size_in(json.at("feature_file_width")),
                .has_feature_table = json.at("has_feature_table"),
                .labels = json.at("labels"),
                .options = json.at("options"),
                .name = json.value("name", "")};
  schema.features = columns_in(json.at("features"), schema.feature_file_width);
  if (is_type) return schema;
  for (const SchemaJson& type : json.value("types", none)) {
    schema.types.push_back(schema_in(type, true));
  }
  const Index last = std::max<Index>(std::ssize(schema.types), 1) - 1;
  schema.labelled_type = size_in(json.value("labelled_type", SchemaJson(0U)), 0, last);
  for (const SchemaJson& entry : json.value("relations", none)) {
    schema.relations.push_back({entry.at("name"), size_in(entry.at("source"), 0, last),
                                size_in(entry.at("target"), 0, last), entry.at("predicted")});
  }
  return schema;
}

}  // namespace

std::string TableColumn::describe() const {
  return name.empty() ? fmt::format("column {}", place + 1) : quote(name);
}

std::string category_key(std::string_view category) {
  if (category.size() > 1 && category.ends_with('.')) category.remove_suffix(1);
  // A gap in a column of codes makes pandas write them all as floats.
  if (category.ends_with(".0") &&
      kind_of(category.substr(0, category.size() - 2)) == Kind::digits) {
    category.remove_suffix(2);
  }
  // Single letters are codes, in which a and A may well differ.
  const std::string narrow = with_narrow_letters(category);
  return narrow.size() == 1 ? narrow : lower_case(narrow);
}

std::string to_json(const Schema& schema) {
  return json_of(schema).dump(-1, ' ', false, SchemaJson::error_handler_t::replace);
}

Schema parse_schema(std::string_view text) try {
  return schema_in(SchemaJson::parse(text), false);
} catch (const SchemaJson::exception&) {
  reject_schema();
}

}  // namespace vicinal
