#pragma once

#include "vicinal/core/pipeline.hpp"
#include "vicinal/kernels/matmul/constant_factor.hpp"

namespace vicinal {

/// A matrix that stays in pinned host memory. Each product brings it in a tile of rows at a time,
/// and multiplies one tile while the next is on its way.
class StreamedMatrix final : public ConstantFactor {
 public:
  StreamedMatrix(Context& context, const Tensor& matrix, Index tile_bytes);

  const char* name() const override { return "streamed product"; }
  DType dtype() const override { return pinned_.dtype(); }
  Index rows() const override { return pinned_.rows(); }
  Index columns() const override { return pinned_.columns(); }
  Cost cost(const ProductForm& form) const override;
  Index workspace_bytes(Index width) const override;
  Work plan(const ConstantProduct& op, const Storage& workspace) const override;

 private:
  struct Tile {
    Tensor on_host;
    Tensor on_device;
    Work multiply;
  };

  Tile plan_tile(const ConstantProduct& op, const Storage& workspace, Index tile) const;

  Context* context_;
  Tensor pinned_;
  Index tile_rows_;
  Pipeline pipeline_;
};

}  // namespace vicinal
