#include "vicinal/graph/formats/node_list.hpp"

#include <fmt/format.h>

#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/npy.hpp"

namespace vicinal {
namespace {

/// `fail(place, cause)` must throw.
std::vector<NodeId> rows_of_ids(const StringList& ids, Index first, const Nodes& nodes,
                                const auto& fail) {
  std::vector<NodeId> rows;
  std::vector<bool> is_listed(nodes.count.value_or(0));
  for (Index i = first; i < ids.size(); ++i) {
    rows.push_back(row_of(nodes, ids[i]).value_or(-1));
    if (rows.back() < 0) {
      fail(i, fmt::format("{} is no node of the data set; correct it{}", quote(ids[i]),
                          i == 0 ? ", or if it is a header write node" : ""));
    }
    if (is_listed[rows.back()]) {
      fail(i, fmt::format("{} is listed again; list it once", quote(ids[i])));
    }
    is_listed[rows.back()] = true;
  }
  return rows;
}

StringList ids_in(const NpyFile& file) {
  if (file.holds_strings()) return file.strings();
  if (file.holds_booleans()) file.fail("it is a mask; save the nodes' ids");
  StringList ids;
  for (Index i = 0; i < file.size(); ++i) ids.push_back(std::to_string(file.whole(i)));
  return ids;
}

}  // namespace

std::vector<NodeId> read_node_list(const Path& path, const Nodes& nodes, const std::string& id_name,
                                   const TextOptions& options) {
  if (kind_of_file(path) == FileKind::npy) {
    return rows_of_ids(ids_in(NpyFile(path)), 0, nodes,
                       [&](Index /*place*/, const std::string& cause) { fail_in(path, cause); });
  }
  Reading reading{.options = {.text = options}, .nodes = nodes};
  reading.schema.id.name = id_name;
  NodeTable rows(path, {"nodes"}, reading);
  const Table& table = rows.table();
  // pandas writes its index before a list.
  const bool follows_index = table.has_header() && rows.is_index(0) && table.columns() == 2;
  if (table.columns() > 1 && !follows_index &&
      (!rows.key() || rows.is_index(rows.key().value_or(0)))) {
    fail_in(path,
            "it is not clear which column holds the ids; write one on each line, or call their "
            "column node");
  }
  rows.set_key(follows_index ? 1 : rows.key().value_or(0));
  rows.read(std::vector<Index>(), Cells::finite, "");
  const StringList& ids = rows.keys();
  const bool has_header =
      table.first_row_is_ambiguous() && is_named_like_id(ids[0]) && !row_of(nodes, ids[0]);
  return rows_of_ids(ids, has_header ? 1 : 0, nodes,
                     [&](Index row, const std::string& cause) { rows.fail_in_row(row, cause); });
}

}  // namespace vicinal
