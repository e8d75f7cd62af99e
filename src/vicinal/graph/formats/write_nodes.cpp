#include "vicinal/graph/formats/write_nodes.hpp"

#include <fmt/format.h>

#include "vicinal/graph/encoders.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/io/csv.hpp"

namespace vicinal {
namespace {

bool is_whole_id(std::string_view id) {
  return id.size() <= 15 && !has_leading_zero(id) && std::ranges::all_of(id, is_digit);
}

bool have_whole_ids(const Nodes& nodes) {
  for (Index node = 0; nodes.names && node < nodes.names->size(); ++node) {
    if (!is_whole_id(nodes.names->names()[node])) return false;
  }
  return true;
}

OutputColumn column_of_ids(std::string name, bool are_whole, const OutputColumn::Text& id_of) {
  if (!are_whole) return {std::move(name), id_of};
  return {std::move(name),
          OutputColumn::Whole([=](Index row) { return parse_integer(id_of(row)); })};
}

OutputColumn decoded(std::string name, const FeatureColumn& column, const Tensor& features,
                     Index start) {
  // None for a gap.
  const auto values = [features, rows = features.matrix(), start, count = column.values(),
                       has_flag = column.has_gaps](Index row) {
    const float* first = rows.row(row) + start;
    return std::span(first, has_flag && first[count] != 0 ? 0 : count);
  };
  if (!column.categories.empty()) {
    return {std::move(name), OutputColumn::Text([values, all = column.categories](Index row) {
              const auto hot = std::ranges::find(values(row), 1.0F) - values(row).begin();
              return hot < std::ssize(all) ? all[hot] : "";
            })};
  }
  if (column.is_date) {
    return {std::move(name), OutputColumn::Text([values](Index row) {
              return values(row).empty() ? "" : spell_time(decode_date(values(row).data()));
            })};
  }
  if (column.values() > 1) return {std::move(name), OutputColumn::Vector(values)};
  return {std::move(name), OutputColumn::Real([values](Index row) {
            return values(row).empty() ? NAN : values(row)[0];
          })};
}

OutputColumn id_in_type(std::string name, const Dataset& data, RowToItem node_of) {
  if (data.types.empty()) return id_column(std::move(name), data.nodes, std::move(node_of));
  const auto is_whole = [](const Dataset& type) { return have_whole_ids(type.nodes); };
  return column_of_ids(std::move(name), std::ranges::all_of(data.types, is_whole),
                       [=, nodes = data.nodes](Index row) {
                         const std::string id = nodes.id_of(node_of(row));
                         return id.substr(id.find(type_mark) + 1);
                       });
}

}  // namespace

void append_id(std::string& text, const Nodes& nodes, Index node) {
  if (nodes.names) {
    text += csv_field(nodes.names->names()[node]);
  } else {
    const fmt::format_int number(nodes.first + node);
    text.append(number.data(), number.size());
  }
}

OutputColumn id_column(std::string name, const Nodes& nodes, RowToItem node_of) {
  if (!node_of) node_of = std::identity();
  if (!nodes.names) {
    return {std::move(name), OutputColumn::Whole([=, first = nodes.first](Index row) {
              return first + node_of(row);
            })};
  }
  return column_of_ids(std::move(name), have_whole_ids(nodes),
                       [=](Index row) { return nodes.id_of(node_of(row)); });
}

std::vector<OutputColumn> item_columns(const Dataset& data, Level level, const RowToItem& item_of) {
  if (level == Level::graphs) return {id_column("graph", data.graphs, item_of)};
  std::vector<std::string> names;
  if (level == Level::nodes) {
    for (const Dataset& type : data.types) names.push_back(type.schema.name);
    std::vector columns{id_in_type("node", data, item_of)};
    if (names.empty()) return columns;
    columns.push_back(class_column("type", names, [=, starts = type_starts(data)](Index row) {
      return std::ranges::upper_bound(starts, item_of(row)) - starts.begin() - 1;
    }));
    return columns;
  }
  const ListedEdges& edges = listed_of(data);
  const auto of = [&](const std::vector<NodeId>& list) {
    return [item_of, all = std::make_shared<const std::vector<NodeId>>(list)](Index row) {
      return (*all)[item_of(row)];
    };
  };
  std::vector columns{id_in_type("source", data, of(edges.sources)),
                      id_in_type("target", data, of(edges.targets))};
  for (const Relation& relation : data.schema.relations) names.push_back(relation.name);
  if (!names.empty()) {
    columns.insert(columns.begin() + 1, class_column("relation", names, of(edges.relations)));
  }
  if (data.edge_ids.empty()) return columns;
  const auto ids = std::make_shared<const std::vector<std::string>>(data.edge_ids);
  columns.insert(columns.begin(), column_of_ids("id", std::ranges::all_of(*ids, is_whole_id),
                                                [=](Index row) { return (*ids)[item_of(row)]; }));
  return columns;
}

OutputColumn class_column(std::string name, const std::vector<std::string>& names,
                          RowToItem class_of) {
  if (names.empty()) {
    return {std::move(name), OutputColumn::Whole([class_of = std::move(class_of)](Index row) {
              const Index number = class_of(row);
              return number < 0 ? std::nullopt : std::optional(number);
            })};
  }
  return {std::move(name), OutputColumn::Text([names, class_of = std::move(class_of)](Index row) {
            const Index number = class_of(row);
            return number < 0 ? "" : names.at(number);
          })};
}

std::vector<OutputColumn> decoded_columns(const Tensor& features,
                                          const std::vector<FeatureColumn>& columns) {
  if (columns.empty()) return columns_of(features, numbered("feature", features.columns()));
  std::vector<OutputColumn> all;
  all.reserve(columns.size());
  for (Index start = 0; const FeatureColumn& column : columns) {
    all.push_back(decoded(column.name.empty() ? fmt::format("feature_{}", all.size()) : column.name,
                          column, features, start));
    start += column.width;
  }
  return all;
}

OutputColumn split_column(const Tensor& split, RowToItem item_of) {
  return class_column("split", {"train", "valid", "test"},
                      [split, parts = split.data<Part>(), item_of = std::move(item_of)](Index row) {
                        return static_cast<Index>(parts[item_of(row)]);
                      });
}

void write_node_table(OutputFile& file, const Nodes& nodes, Index rows,
                      std::vector<OutputColumn> columns) {
  columns.insert(columns.begin(), id_column("node", nodes));
  write_table(file, rows, columns);
}

void write_names(const Path& path, const Nodes& nodes) {
  OutputFile file(path);
  write_node_table(file, nodes, nodes.count.value_or(0), {});
}

}  // namespace vicinal
