// Decides which values are stored. The others are computed again by each kernel that needs them.
#pragma once

#include <vector>

#include "vicinal/ir/function.hpp"

namespace vicinal::ir {

/// Whether each row of its result follows from the same row of its inputs, by a region's code.
bool is_rowwise(const Node& node);
/// Whether it reduces values on edges.
bool is_edge_sink(const Node& node);

/// The work of a tuned kernel that takes in the nodes after it.
struct Absorption {
  const Node* kernel = nullptr;
  Value addend = {};  ///< of a product
};

class Fusion {
 public:
  /// `nodes` are those behind the outputs, which are among the values that must be `stored`.
  Fusion(const std::vector<const Node*>& nodes, const std::vector<Value>& stored);

  /// Whether the region of `root`, a value on nodes, computes this one on its way.
  bool is_within(Value value, Value root) const {
    return of(value).fate == Fate::inlined && of(value).root == root;
  }
  /// Those of them that it stores too, for later steps.
  const std::vector<const Node*>& side_results(Value root) const { return of(root).side_results; }
  /// Whether it is an epilogue or a sum that the kernel before it does.
  bool is_absorbed(Value value) const { return of(value).fate == Fate::absorbed; }
  const Absorption& absorption_of(Value value) const { return of(value).absorption; }
  /// Whether a step gives it, unlike an input, a view or a value that is fused away.
  bool has_step(Value value) const { return of(value).fate == Fate::stored || is_absorbed(value); }

  bool is_read(Value value) const { return of(value).readers > 0 || of(value).must_be_stored; }

  /// The most reductions of edges on any path to its inputs.
  int depth_of(const Node& node) const {
    return of(node.outputs.front()).depth - (is_edge_sink(node) ? 1 : 0);
  }
  int effects_before(const Node& node) const { return of(node.outputs.front()).effects; }

 private:
  enum class Fate : std::uint8_t { none, inlined, stored, absorbed };

  /// What a region on nodes holds so far. A zero is still open.
  struct Room {
    Index heads = 0;
    Index width = 0;
    int nodes = 0;
  };

  struct Facts {
    int depth = 0;
    int effects = 0;
    int readers = 0;
    Value first_reader = {};  ///< the result of the earliest step that reads it
    Value root = {};          ///< the same, if that is a region which could compute it
    bool must_be_stored = false;
    bool gives_epilogue = false;  ///< its kernel goes on to its only reader
    int sums_after = 0;           ///< within that region
    Fate fate = Fate::none;
    Room room = {};  ///< of a root, as are the next
    std::vector<const Node*> side_results = {};
    Absorption absorption = {};
  };

  const Facts& of(Value value) const { return facts_[value.id()]; }
  Facts& of(Value value) { return facts_[value.id()]; }
  void count(const std::vector<const Node*>& nodes);
  void decide(const Node& node);
  void decide_rowwise(const Node& node);
  void note_reader(Value value, Value reader, bool could_compute = false);
  bool join_reader(const Node& node);
  bool leads_only_to(Value value, const Node& reader) const;
  bool absorb(const Node& node);
  static bool make_room(Room& room, const Node& node);

  std::vector<Facts> facts_;
};

}  // namespace vicinal::ir
