#include "vicinal/graph/formats/write_nodes.hpp"

#include <cmath>
#include <iterator>

#include <fmt/format.h>

#include "vicinal/io/csv.hpp"

namespace vicinal {

void append_id(std::string& text, const Nodes& nodes, Index node) {
  if (nodes.names) {
    text += csv_field(nodes.names->names()[node]);
  } else {
    const fmt::format_int number(nodes.first + node);
    text.append(number.data(), number.size());
  }
}

std::string class_field(const std::vector<std::string>& names, Index number) {
  return names.empty() ? std::to_string(number) : csv_field(names.at(number));
}

void write_names(const Path& path, const Nodes& nodes) {
  OutputFile file(path);
  write_node_table(file, nodes, nodes.count.value_or(0), {}, [](Index, std::string&) {});
}

void write_node_table(OutputFile& file, const Nodes& nodes, Index rows,
                      const std::vector<std::string>& columns,
                      const std::function<void(Index, std::string&)>& cells) {
  const char* comma = columns.empty() ? "" : ",";
  std::string header = "node";
  for (const std::string& column : columns) (header += ',') += csv_field(column);
  file.write(header + "\n");
  write_lines(file, rows, std::ssize(columns) + 1, [&](Index node, std::string& text) {
    append_id(text, nodes, node);
    cells(node, text += comma);
    text += '\n';
  });
  file.commit();
}

std::vector<std::string> numbered(std::string_view name, Index count) {
  std::vector<std::string> names(count);
  for (Index i = 0; i < count; ++i) names[i] = fmt::format("{}_{}", name, i);
  return names;
}

void write_values(OutputFile& file, const Nodes& nodes, const Tensor& values,
                  const std::vector<std::string>& columns) {
  const ConstMatrix rows = values.matrix();
  write_node_table(file, nodes, rows.rows, columns, [&](Index node, std::string& text) {
    for (Index column = 0; column < rows.columns; ++column) {
      if (column > 0) text += ',';
      const float value = rows.row(node)[column];
      if (!std::isnan(value)) {
        fmt::format_to(std::back_inserter(text), "{}", value);
      }
    }
  });
}

}  // namespace vicinal
