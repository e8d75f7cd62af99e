// Computes a value for some nodes alone, from no more rows and edges than those can reach.
#pragma once

#include <map>
#include <vector>

#include "vicinal/ir/function.hpp"

namespace vicinal::ir {

/// Level 0 is the chosen nodes, each next one adds the sources of their edges, and the last is all
/// nodes. The caller binds the graphs that are made here.
class Pruning {
 public:
  /// Beyond these, few graphs have much left that is out of reach.
  static constexpr int most_hops = 3;

  /// Up to `hops` reductions in a row run on the edges that end in their level. With none, only
  /// what follows the last reduction runs on the chosen nodes.
  /// Where the levels are `nested`, each is the first rows of the next, and needs no picker.
  Pruning(Function& function, Rows nodes, int hops, bool nested = false);

  /// Their rows at the chosen nodes. What reads all rows, edge features or a mask on edges is
  /// computed whole, and its rows are picked. So are the values that will be `given`.
  std::vector<Value> operator()(std::vector<Value> values, const std::vector<Value>& given = {});
  Value operator()(Value value) { return (*this)(std::vector{value}).front(); }

  const std::vector<Rows>& levels() const { return levels_; }
  int last_level() const { return static_cast<int>(levels_.size()) - 1; }

  /// Gives each node of a level its own row of a later one.
  struct Picker {
    GraphRef graph;
    int from;
    int to;
  };
  /// The edges of `whole` that end in a level, from the next.
  struct Block {
    GraphRef graph;
    GraphRef whole;
    int level;
  };
  const std::vector<Picker>& pickers() const { return pickers_; }
  const std::vector<Block>& blocks() const { return blocks_; }

 private:
  void find_levels(const std::vector<Value>& values, const std::vector<Value>& given);
  void pass_on_level(const Node& node, int level);
  bool can_prune(const Node& node, int level) const;
  Value at_level(Value value, int level);
  Value rebuilt(Value value, int level);
  Value picked(Value rows, int from, int to);
  GraphRef block_of(GraphRef whole, int level);

  Function* function_;
  int hops_;
  bool nested_;
  std::vector<Rows> levels_;
  std::vector<Picker> pickers_;
  std::vector<Block> blocks_;
  // By a value's id:
  std::vector<int> level_of_;
  std::vector<bool> needs_edge_ids_;
  std::map<std::pair<Index, int>, Value> made_;
};

}  // namespace vicinal::ir
