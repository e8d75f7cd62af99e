#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "vicinal/core/level.hpp"
#include "vicinal/io/names.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {

/// What a data set's files call the nodes, as far as they have been read.
struct Nodes {
  /// Where the order of the names comes from. Files without ids can rely only on the first two.
  enum class Order : std::uint8_t { listed, of_features, made_up };

  std::optional<Index> count = {};
  Index first = 0;                              ///< the id of row 0, where ids are numbers
  std::shared_ptr<const NameIndex> names = {};  ///< null where they are
  Order order = Order::listed;
  /// Whether only the edges have counted them, so that the labels may add more.
  bool is_open = false;
  Level level = Level::nodes;  ///< edges and graphs have labels and features in the same way

  std::string id_of(Index node) const {
    return names ? std::string(names->names()[node]) : std::to_string(first + node);
  }
};

/// For messages: a number as it is, and a name in quotes.
inline std::string describe_node(const Nodes& nodes, Index node) {
  return nodes.names ? quote(nodes.id_of(node)) : nodes.id_of(node);
}

/// Such as "node 3" or "graph 'a'".
inline std::string with_noun(const Nodes& nodes, Index node) {
  return (std::string(noun_of(nodes.level)) += ' ') += describe_node(nodes, node);
}

}  // namespace vicinal
