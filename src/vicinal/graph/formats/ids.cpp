#include "vicinal/graph/formats/ids.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/io/sample.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

std::string range_complaint(const Nodes& nodes, Index id) {
  const Index last = nodes.first + nodes.count.value_or(most_nodes) - 1;
  const char* otherwise = "or give the features a column of ids";
  if (nodes.first == 0 && id == last + 1) otherwise = "or add --ids from-1 if they count from 1";
  if (!nodes.count) otherwise = "or add --ids names";
  return fmt::format("out of range{}; number the nodes from {} to {}, {}",
                     nodes.count ? fmt::format(" for {} nodes", *nodes.count) : "", nodes.first,
                     last, otherwise);
}

}  // namespace

std::optional<NodeId> row_of(const Nodes& nodes, std::string_view id) {
  if (nodes.names) return nodes.names->find(id);
  return row_of(nodes, parse_integer(id).value_or(-1));
}

std::string id_complaint(const Nodes& nodes, std::string_view what, std::string_view id) {
  if (nodes.names) {
    return fmt::format("{} is {}, which is not among the {}; add it there, or correct it", what,
                       quote(id),
                       nodes.order == Nodes::Order::listed ? "names" : "nodes of the data set");
  }
  if (const auto number = parse_integer(id)) {
    return fmt::format("{} is {}, {}", what, *number, range_complaint(nodes, *number));
  }
  return fmt::format("{} is {}; write a row number, or {}", what, quote(id),
                     nodes.count ? "name the rows by a column of ids in the features, or by --names"
                                 : "add --ids names");
}

std::string_view read_id(const Row& row, Index column, std::string_view what, std::string& spare) {
  const bool is_name = row.is_quoted(column) && kind_of(row.field(column)) == Kind::word;
  const std::string_view text =
      row.text(column, what, spare, is_name ? Padding::kept : Padding::trimmed);
  if (row.digits(column) >= 0) return text;
  if (text.empty()) row.reject(column, what, "an id");
  // The field as it stands, since one that is guarded is text.
  if (!may_spell_whole_number(row.field(column))) return text;

  const std::size_t sign = text.starts_with('-') ? 1 : 0;
  const std::size_t exponent = std::min(text.find("e+"), text.find("E+"));
  if (exponent != std::string_view::npos) {
    // The digits that were written must be all that the id had.
    const std::string whole = std::to_string(row.whole(column).value_or(0));
    const bool is_exact =
        whole == "0" ? text[sign] == '0' : whole.size() < std::max<std::size_t>(exponent, 7);
    if (is_exact) return spare = whole;
    row.fail(fmt::format("{} is {}, which has lost digits, as in a spreadsheet; save ids as text",
                         what, quote(text)));
  }
  if (const auto whole = row.whole(column)) return spare = std::to_string(*whole);
  const bool has_thousands = is_grouped(text, ',') || is_grouped(text, '.');
  return has_thousands ? text : text.substr(0, text.find_first_not_of("0123456789", sign));
}

bool are_scattered(Index highest, Index edges) {
  return highest >= most_nodes || (highest > 1 << 24 && highest > 16 * edges);
}

Nodes nodes_called(NameIndex names, Nodes::Order order) {
  const Index count = names.size();
  const Index first = count > 0 && names.names()[0] == "1" ? 1 : 0;
  Index node = 0;
  while (node < count && names.names()[node] == std::to_string(first + node)) ++node;
  if (node == count && order != Nodes::Order::made_up) return {count, first};
  return {count, 0, std::make_shared<const NameIndex>(std::move(names)), order};
}

void count_rows(Nodes& nodes, const Path& path, Index rows, std::string_view noun) {
  if (nodes.names && nodes.order == Nodes::Order::made_up) {
    fail_in(path,
            "it has no ids, and nothing says in which order the named nodes come; give it a "
            "column of ids, add --row-order table, or list the names in that order with --names");
  }
  if (rows > most_nodes) {
    fail_in(path, fmt::format("it has {} {}, and the limit is {}", rows, noun, most_nodes));
  }
  const Index count = nodes.count.value_or(rows);
  if (nodes.is_open ? rows < count : rows != count) {
    const bool may_count_from_1 = nodes.is_open && nodes.first == 0 && rows == count - 1;
    fail_in(path, fmt::format(
                      "it has {} {} for {} nodes; give every file the same nodes{}", rows, noun,
                      count, may_count_from_1 ? ", or add --ids from-1 if they count from 1" : ""));
  }
  nodes.count = rows;
  nodes.is_open = false;
}

void require_one_spelling(const Path& path, const StringList& names) {
  const auto twin = find_twin_by_accents(names);
  if (!twin) return;
  fail_in(path, fmt::format("{} is written both with accented letters and with separate accents; "
                            "normalise the text to Unicode's NFC",
                            quote(*twin)));
}

}  // namespace vicinal
