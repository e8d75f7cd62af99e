// A signal has a new length in each run, and oneDNN takes far longer to make a convolution than to
// run it. So one over a single axis goes in tiles, whose primitive serves many lengths.
#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <span>
#include <utility>

#include "vicinal/onednn/plans.hpp"

namespace vicinal::onednn {
namespace {

dnn::Convolution tile_of(dnn::Convolution op) {
  // Enough work to hide a call, and enough outputs to pay for reading the filters.
  constexpr Index least_products = Index{1} << 23;
  dnn::Slide& slide = op.slides.front();
  const Index each = op.channels / op.groups * op.filters * slide.size;
  const Index wanted = std::min(least_products / each, 2 * slide.output - 1);
  slide.output =
      static_cast<Index>(std::bit_floor<std::uint64_t>(std::clamp<Index>(wanted, 32, 1024)));
  slide.input = (slide.output - 1) * slide.stride + slide.reach();
  slide.before = slide.after = 0;
  op.batches = 1;
  return op;
}

std::optional<dnn::Planned> plan_tile(const dnn::Convolution& op, Simd simd) {
  static std::mutex mutex;
  static std::map<Shape, std::optional<dnn::Planned>> known;
  const dnn::Slide& slide = op.slides.front();
  Shape form{static_cast<Index>(op.dtype),
             static_cast<Index>(simd),
             op.channels,
             op.filters,
             op.groups,
             slide.output,
             slide.size,
             slide.stride,
             slide.dilation,
             Index{op.has_addend},
             Index{op.has_bias},
             Index{op.relu},
             std::bit_cast<std::int32_t>(op.ceiling),
             thread_count()};
  if (const auto& bytes = op.dequantization) {
    const auto [factor, zero] = bytes->result.value_or(dnn::Quantization{0, -1});
    form.insert(form.end(), {Index{bytes->has_zero}, Index{bytes->has_7_bit_weights},
                             std::bit_cast<std::int32_t>(factor), zero});
  }
  const std::scoped_lock lock(mutex);
  if (!known.contains(form)) {
    // A process may load one model after another. The plans in use keep their own primitives.
    constexpr std::size_t most = 1024;
    if (known.size() == most) known.clear();
    known[form] = plan_whole_convolution(op, simd);
  }
  return known[form];
}

/// Rows of a signal: where they lie if it has them all, and otherwise in a copy with zeros.
class Rows {
 public:
  std::byte* of(void* signals, Index batch, Index length, Index row_bytes, Index first,
                Index count) {
    const Index begin = std::clamp<Index>(first, 0, length);
    const Index end = std::clamp<Index>(first + count, 0, length);
    own_ = {static_cast<std::byte*>(signals) + (batch * length + begin) * row_bytes,
            static_cast<std::size_t>((end - begin) * row_bytes)};
    if (end - begin == count) return std::exchange(own_, {}).data();
    copy_.assign(count * row_bytes, std::byte{0});
    if (end > begin) std::ranges::copy(own_, copy_.begin() + (begin - first) * row_bytes);
    return copy_.data();
  }

  /// Of rows that began within the signal.
  void write_back() const { std::copy_n(copy_.begin(), own_.size(), own_.begin()); }

 private:
  std::span<std::byte> own_;
  std::vector<std::byte> copy_;
};

void run_tiles(const dnn::Convolution& op, const dnn::Planned& planned,
               const std::vector<void*>& whole) {
  const dnn::Slide& slide = op.slides.front();
  const dnn::Slide tile = tile_of(op).slides.front();
  const Index tiles = ceil_div(slide.output, tile.output);
  const bool quantizes = op.dequantization && op.dequantization->result;
  parallel_attempts(op.batches * tiles, 1, [&](Index task, Index /*end*/) {
    thread_local std::array<Rows, 3> rows;
    thread_local Tensor workspace;
    if (!workspace || workspace.size() < planned.workspace_bytes) {
      workspace = Tensor::host(DType::uint8, {planned.workspace_bytes + 1});
    }
    const Index batch = task / tiles;
    const Index first = task % tiles * tile.output;
    const auto sums = [&](Rows& held, void* all, DType dtype) {
      return held.of(all, batch, slide.output, op.filters * size_of(dtype), first, tile.output);
    };
    std::vector<void*> data = whole;
    data[0] = rows[0].of(whole[0], batch, slide.input, op.channels * size_of(op.dtype),
                         first * slide.stride - slide.before, tile.input);
    if (op.has_addend) data[2] = sums(rows[1], whole[2], DType::float32);
    data.back() = sums(rows[2], whole.back(), quantizes ? DType::uint8 : DType::float32);
    planned.on(data, workspace.storage())();
    rows[2].write_back();
  });
}

}  // namespace

std::optional<dnn::Planned> plan_convolution(const dnn::Convolution& op, Simd simd) {
  if (op.slides.size() > 1) return plan_whole_convolution(op, simd);
  const std::optional<dnn::Planned> tile = plan_tile(tile_of(op), simd);
  if (!tile) return std::nullopt;
  dnn::Planned made = *tile;
  made.workspace_bytes = 0;
  made.on = [op, planned = *tile](const std::vector<void*>& data, const Storage&) -> Work {
    return [=] { run_tiles(op, planned, data); };
  };
  return made;
}

}  // namespace vicinal::onednn
