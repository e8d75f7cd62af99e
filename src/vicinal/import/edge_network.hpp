// The stored values that lead to a scatter's messages alone, which can be made again for some
// edges.
#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "vicinal/import/sketch.hpp"

namespace vicinal::imported {

class EdgeNetwork {
 public:
  /// With a row for each edge.
  explicit EdgeNetwork(const Array& messages);

  /// Whether a region computes all those values itself, as it does when there are none.
  bool suits_a_region() const { return root_.suits_a_region; }
  /// In the widest of them.
  Index edge_bytes() const { return root_.edge_bytes; }

  /// The messages of the edges that a vector of places among the `order` lists. Once.
  Array on(const Array& order, const Array& places);

 private:
  struct Survey {
    Index edge_bytes = 0;
    bool has_product = false;
    bool suits_a_region = true;

    void add(const Survey& other) {
      edge_bytes = std::max(edge_bytes, other.edge_bytes);
      has_product = has_product || other.has_product;
      suits_a_region = suits_a_region && other.suits_a_region;
    }
  };
  /// A stored value. `make` takes any rows of the inputs, and gives the same rows of it.
  struct Step {
    Arrays inputs;
    std::function<Array(const Arrays&)> make;
    Survey survey = {};
    Array made = {};
  };

  Survey survey(const Array& rows);
  std::optional<Step> step_of(const SharedMemory& memory);
  /// Null unless the load reads the edge's own row of such a value.
  Step* step_at(const Sketch& sketch, Expr load);
  Expr column_of(const Sketch& sketch, Expr load) const;
  Array remade(const Array& rows);

  Array messages_;
  Index edges_;
  std::map<SharedMemory, std::optional<Step>> steps_;
  Survey root_;
  Array order_;
  Array places_;
};

}  // namespace vicinal::imported
