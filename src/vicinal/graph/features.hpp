#pragma once

#include <variant>

#include "vicinal/graph/csr.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// A row of numbers for each node, in host memory, dense or sparse as it was given.
class Features {
 public:
  Features() : Features(Tensor::host(DType::float32, {0, 0})) {}
  explicit Features(Tensor dense);
  explicit Features(Csr sparse);

  Index rows() const;
  Index columns() const;
  /// The share of entries that are not zero.
  double density() const;

  /// Either form, converted if it is not the one held.
  Tensor dense() const;
  Csr sparse() const;

  /// As PyG's NormalizeFeatures: subtracts the smallest entry, then divides each row by its sum
  /// where that exceeds 1.
  Features normalized() const;

 private:
  std::variant<Tensor, Csr> matrix_;
};

/// Reads a .npy array or a .mtx matrix, all of whose entries must be finite.
Features read_features(const Path& path);

}  // namespace vicinal
