// Convolution and attention on a GPU, from cuDNN. It is optional when building and when running.
#pragma once

#include <optional>
#include <vector>

#include "vicinal/kernels/dense_attention/dense_attention.hpp"

namespace vicinal::dnn {

inline constexpr bool is_built = VICINAL_WITH_CUDNN != 0;

/// The 16-bit floats that it reads at a time. Attention's rows must start on a multiple.
inline constexpr Index pack = 8;

/// A window's way along one axis.
struct Slide {
  Index input;
  Index size;
  Index stride;
  Index dilation;
  Index before;
  Index after;
  Index output = 0;

  Index reach() const { return (size - 1) * dilation + 1; }
};

inline Shape shape_of(const std::vector<Slide>& slides, Index Slide::* part) {
  Shape shape;
  for (const Slide& slide : slides) shape.push_back(slide.*part);
  return shape;
}

/// relu(image * filters + addend + bias), over one to three axes. All are contiguous and of one
/// type, with their channels last.
struct Convolution {
  DType dtype;
  Index batches;
  Index channels;
  Index filters;
  Index groups;
  std::vector<Slide> slides;
  bool has_addend = false;
  bool has_bias = false;
  bool relu = false;
};

struct Options {
  bool tf32 = false;
  bool tunes = false;  ///< times cuDNN's best guesses, in place of taking the first
};

struct Planned {
  Index workspace_bytes;
  /// Takes the inputs in the order of the op's formula and then the output, each on 16 bytes.
  std::function<Work(std::vector<void*>, const Storage& workspace)> on;
};

/// cuDNN on one context. What it chooses is kept in the user's cache.
class Library {
 public:
  /// Absent if cuDNN is not installed.
  static std::optional<Library> open(Context& context, Options options);

  // These are absent if cuDNN has no way that keeps the type's accuracy and the same bits each run.

  std::optional<Planned> plan(const Convolution& op) const;
  std::optional<Planned> plan(const DenseAttention& op) const;

  Context* context;
  Options options;
  std::shared_ptr<void> handle;
};

}  // namespace vicinal::dnn
