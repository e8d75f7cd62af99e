// The dense work of exported models: from cuDNN on a GPU, and from oneDNN on the CPU. Each is
// optional when building and when running.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "vicinal/kernels/dnn/dense_attention.hpp"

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

/// To the uint8 that is nearest to round(value * factor) + zero.
struct Quantization {
  float factor;
  Index zero;
};

/// For oneDNN: sums of bytes become float32 before the epilogue. More inputs then follow the bias:
/// perhaps an int32 that is taken off each byte of the data, and a scale for each column.
struct Dequantization {
  bool has_zero;
  /// From -64 to 64. Without VNNI, pairs of products are added in 16 bits, which hold no more.
  bool has_7_bit_weights;
  std::optional<Quantization> result;
};

/// relu(image * filters + addend + bias), over one to three axes. All are contiguous and of one
/// type, with their channels last. For oneDNN an image may also be of uint8; the filters are then
/// of int8, and the result of int32.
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
  float ceiling = HUGE_VALF;  ///< of the ReLU, for oneDNN
  std::optional<Dequantization> dequantization = {};
};

/// relu(scale * left * right + addend + bias), for oneDNN. The types are those of a Convolution.
struct Product {
  DType dtype;
  Shape shape;  ///< [batch, rows, columns]
  Index depth;
  Shape of_left;  ///< strides, of which the first is 0 if one matrix serves the whole batch
  Shape of_right;
  bool packs = false;  ///< the right factor is a constant
  float scale = 1;
  bool has_addend = false;
  bool has_bias = false;
  bool relu = false;
  float ceiling = HUGE_VALF;  ///< of the ReLU
  std::optional<Dequantization> dequantization = {};
};

struct Options {
  bool tf32 = false;
  bool tunes = false;  ///< times cuDNN's best guesses, in place of taking the first
};

struct Planned {
  Index workspace_bytes;
  /// Takes the inputs in the order of the op's formula and then the output, each on 16 bytes.
  std::function<Work(std::vector<void*>, const Storage& workspace)> on;
  /// If it is set, `on` takes the second input as this writes it, in so many bytes.
  std::function<void(void* given, void* packed)> pack = {};
  Index packed_bytes = 0;
  Shape packing = {};  ///< the same for all that pack alike
};

/// What the module lib/vicinal/onednn.so exports. Each gives nothing if oneDNN has no quick and
/// exact way.
struct OneDnn {
  std::optional<Planned> (*convolution)(const Convolution& op, Simd simd);
  std::optional<Planned> (*product)(const Product& op, Simd simd);
  std::optional<Planned> (*attention)(const DenseAttention& op, Simd simd);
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
