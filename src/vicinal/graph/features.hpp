#pragma once

#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "vicinal/core/level.hpp"
#include "vicinal/graph/csr.hpp"
#include "vicinal/graph/holders.hpp"

namespace vicinal {

/// A row of numbers for each node or edge, dense or sparse as it was given. Dense ones may lie on
/// the GPU of a rank that is alone and takes them as they are; all else is in host memory.
class Features {
 public:
  Features() : Features(Tensor::host(DType::float32, {0, 0})) {}
  explicit Features(Tensor dense);
  explicit Features(Csr sparse, Checks checks = Checks::entries);
  /// Dense ones in parts. The int32 `places` have each node's row among those held here, or -1.
  Features(Tensor held, Holders holders, Tensor places);
  /// Sparse ones in parts, in which the rows that others hold are empty.
  Features(Csr held, Holders holders);
  /// Of so many dense rows, of which each holder has the range of its part.
  static Features of_ranges(Tensor held, const Holders& holders, Index rows);

  bool is_sparse() const { return std::holds_alternative<Csr>(matrix_); }
  Index rows() const;
  Index columns() const;
  /// It may stop counting beyond `enough`.
  Index nonzeros(Index enough = std::numeric_limits<Index>::max()) const;
  /// Infinite if there are no entries.
  float smallest() const;
  /// The fraction of entries that are not zero.
  double density() const;

  /// Either form, converted if it is not the one held. Not of features in parts.
  Tensor dense() const;
  Csr sparse() const;

  const Holders& holders() const { return holders_; }
  /// The rows that this process has, dense, and where a node's is among them.
  Tensor held() const;
  NodeId place_of(Index node) const {
    return places_ ? places_.data<NodeId>()[node] : static_cast<NodeId>(node);
  }
  /// All rows, of which those that others hold are empty.
  Csr held_sparse() const;
  /// With other values for the dense rows.
  Features with_held(Tensor held) const { return {std::move(held), holders_, places_}; }
  /// The rows that the int32 `rows` list, in that order. No row leaves its holder.
  Features of_rows(const Tensor& rows) const;

  /// A copy of these columns, of which none is taken twice. -1 gives one of zeros.
  Features take_columns(const std::vector<NodeId>& columns) const;

  /// As PyG's NormalizeFeatures: subtracts the smallest entry, then divides each row by its sum
  /// where that exceeds 1.
  Features normalized() const { return normalized(smallest()); }
  /// For rows of a larger matrix, with the smallest entry of that.
  Features normalized(float least) const;

 private:
  std::variant<Tensor, Csr> matrix_;
  Holders holders_;
  Tensor places_;
};

struct NotFinite {
  Index row;
  Index column;
  float value;

  std::string complaint(Index node, Level level = Level::nodes) const;
};

/// The first such entry of a contiguous host matrix.
std::optional<NotFinite> find_not_finite(const Tensor& dense);

}  // namespace vicinal
