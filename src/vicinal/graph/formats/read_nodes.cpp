#include "vicinal/graph/formats/read_nodes.hpp"

#include <utility>

#include <fmt/format.h>

#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/together.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/matrix_market.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

StringList names_in_table(const Path& path, const ReadOptions& options) {
  constexpr auto known = std::to_array<std::string_view>({"node", "id", "node_id", "name"});
  Table table(path, {"names", {known.begin(), known.end()}}, options.text);
  const Index column = table.find(known).value_or(0);
  if (table.columns() > 1 && !table.find(known)) {
    fail_in(path, "it has several columns; give the one of names the header name");
  }
  StringList names;
  table.each_block({column}, [&](Row& row) -> Commit {
    StringList block;
    for (std::string spare; row.next();) block.push_back(read_id(row, column, "the name", spare));
    return [&names, block = std::move(block)] { names.append(block); };
  });
  return names;
}

}  // namespace

Nodes read_names(const Path& path, const ReadOptions& options) {
  const StringList listed =
      kind_of_file(path) == FileKind::npy ? NpyFile(path).strings() : names_in_table(path, options);
  NameIndex names;
  for (Index i = 0; i < listed.size(); ++i) {
    if (names.add(listed[i]) == i && !listed[i].empty()) continue;
    fail_in(path, fmt::format("name {} is {}; give every node a name of its own", i + 1,
                              listed[i].empty() ? "empty" : quote(listed[i]) + " again"));
  }
  return nodes_called(std::move(names), Nodes::Order::listed);
}

std::optional<NodeArray> read_node_array(const Path& path, Reading& reading, const char* role,
                                         NodeArray (*in_archive)(const NpzFile&, FilePart),
                                         const Holders& holders) {
  const FileKind kind = kind_of_file(path);
  if (kind == FileKind::table) return std::nullopt;
  reading.without_ids.push_back({path, role, true});
  const TextOptions& options = reading.options.text;
  if (kind == FileKind::npy) return NpyFile(path, options.observer);
  std::optional<NodeArray> array;
  read_together(holders, [&] {
    array = kind == FileKind::npz ? in_archive(NpzFile(path, options.observer), holders.part())
                                  : read_matrix_market(path, options, false, holders.part());
  });
  return array;
}

Index columns_for_nodes(const NpyFile& file, Nodes& nodes) {
  const Shape& shape = file.shape();
  if (shape.size() != 1 && (shape.size() != 2 || shape[1] == 0)) {
    file.fail(fmt::format("its shape is {}; save a row for each node", to_string(shape)));
  }
  count_rows(nodes, file.path(), shape[0]);
  return shape.size() == 1 ? 1 : shape[1];
}

}  // namespace vicinal
