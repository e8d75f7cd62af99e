#include "vicinal/graph/node_table.hpp"

#include <fmt/format.h>

#include "vicinal/graph/node_ids.hpp"

namespace vicinal {
namespace {

std::string count_complaint(Index rows, Index nodes) {
  return fmt::format("it has {} rows for {} nodes; give every node one row", rows, nodes);
}

}  // namespace

NodeTable::NodeTable(const Path& path, Index nodes, std::initializer_list<std::string_view> names,
                     bool takes_many)
    : table_(path), nodes_(nodes), key_(table_.find({"node", "node_id", "id"})) {
  const Index columns = table_.columns();
  if (columns == 0) fail_in(path, "the file is empty; fill it or remove it");
  const auto named = table_.find(names);
  if (!key_ && columns > 1 && table_.is_unnamed(0)) key_ = 0;
  if (columns == 2 && !key_) key_ = 1 - named.value_or(1);
  if (key_ && named) {
    value_columns_ = {*named};
  } else if (columns == (key_ ? 2 : 1) || (takes_many && key_ && columns > 1)) {
    for (Index column = 0; column < columns; ++column) {
      if (column != key_ && (columns <= 2 || !table_.is_unnamed(column))) {
        value_columns_.push_back(column);
      }
    }
  }
  if (value_columns_.empty()) {
    table_.row().fail(fmt::format("it is not clear what the columns hold; use the header node,{}{}",
                                  *names.begin(),
                                  takes_many ? ", or node and a name for each of many" : ""));
  }
}

void NodeTable::each_row(const std::function<void(Index, const LineReader&)>& take) {
  const NodeIds ids(nodes_);
  std::vector<bool> seen(nodes_);
  Index rows = 0;
  for (; table_.next(); ++rows) {
    const Index node = key_ ? ids.read(table_.row(), *key_, "the node") : rows;
    if (node >= nodes_) continue;
    if (seen[node]) table_.row().fail(fmt::format("node {} is listed again; list it once", node));
    seen[node] = true;
    take(node, table_.row());
  }
  if (!key_ && rows != nodes_) table_.row().file().fail(count_complaint(rows, nodes_));
}

Index columns_for_nodes(const NpyFile& file, Index nodes) {
  const Shape& shape = file.shape();
  if (shape.size() != 1 && (shape.size() != 2 || shape[1] == 0)) {
    file.fail(fmt::format("its shape is {}; save a row for each node", to_string(shape)));
  }
  if (shape[0] != nodes) file.fail(count_complaint(shape[0], nodes));
  return shape.size() == 1 ? 1 : shape[1];
}

}  // namespace vicinal
