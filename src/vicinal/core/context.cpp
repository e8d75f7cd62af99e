#include "vicinal/core/context.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"

namespace vicinal {
namespace {

constexpr Index tile_bytes = Index{32} << 20;

std::unique_ptr<Backend> make_backend(Device device) {
  if (!device.is_gpu()) return make_cpu_backend();
  const std::string obstacle = why_no_gpu();
  if constexpr (cuda_built) {
    if (obstacle.empty()) return make_cuda_backend(device.index);
  }
  throw Error(fmt::format("a GPU was asked for, but {}", obstacle));
}

}  // namespace

Context::Context(Device device, Simd simd)
    : device_(device),
      simd_(std::min(simd, best_simd())),
      backend_(make_backend(device)),
      info_(backend_->info()) {}

Index Context::available_bytes(int sharers) const {
  return std::min(backend_->free_bytes() / sharers, limit_ - memory_->bytes);
}

Storage Context::allocate(Index bytes) {
  return allocator_ ? Storage{allocator_(bytes), bytes, device_} : allocate_anew(bytes);
}

void Context::require_room(Index bytes) const {
  if (on_gpu() && bytes > limit_ - memory_->bytes) refuse_gpu_bytes(bytes, available_bytes());
}

Storage Context::allocate_anew(Index bytes) {
  require_room(bytes);
  return adopt(backend_->allocate(bytes), bytes);
}

Tensor Context::pinned(Layout layout) {
  const Index bytes = layout.bytes();
  return {{backend_->allocate_pinned(bytes), bytes, Device::cpu()}, std::move(layout)};
}

Tensor Context::across_link(Layout layout) {
  const Index bytes = layout.bytes();
  return {{backend_->allocate_pinned(bytes), bytes, device_}, std::move(layout)};
}

Storage Context::adopt(std::shared_ptr<std::byte> owner, Index bytes) {
  memory_->bytes += bytes;
  memory_->peak_bytes = std::max(memory_->peak_bytes, memory_->bytes);
  ++memory_->allocations;
  std::byte* data = owner.get();
  auto release = [owner = std::move(owner), memory = memory_, bytes](std::byte*) mutable {
    owner.reset();
    memory->bytes -= bytes;
  };
  return {{data, std::move(release)}, bytes, device_};
}

Tensor Context::empty(Layout layout) {
  Storage storage = allocate(layout.bytes());
  return {std::move(storage), std::move(layout)};
}

Tensor Context::zeros(DType dtype, Shape shape) {
  Tensor tensor = empty(Layout::padded(dtype, std::move(shape)));
  fill(tensor.storage(), std::byte{0});
  return tensor;
}

Tensor Context::to_device(const Tensor& tensor) {
  if (!tensor || tensor.device() == device_) return tensor;
  Layout layout = Layout::padded(tensor.dtype(), tensor.shape());
  if (wants_tiles(tensor)) {
    return in_tiles(empty(std::move(layout)), [&](Index first, const Tensor& tile) {
      Context(Device::cpu()).copy(tile, tensor.slice(0, first, tile.shape().front()));
    });
  }
  Tensor here = empty(std::move(layout));
  copy(here, tensor);
  return here;
}

bool Context::wants_tiles(const Tensor& tensor) const {
  // The driver stages pageable memory on one thread, and pinning the tiles has a cost too.
  return on_gpu() && !tensor.device().is_gpu() && tensor.rank() <= 2 &&
         tensor.layout().bytes() >= 8 * tile_bytes && tensor.shape().front() >= 1024;
}

Tensor Context::in_tiles(Tensor whole,
                         const std::function<void(Index first, const Tensor& tile)>& write) {
  Layout layout = whole.layout();
  const Index rows = layout.shape.front();
  layout.shape.front() = ceil_div(rows, ceil_div(layout.bytes(), tile_bytes));
  const Index each = layout.shape.front();
  const std::array tiles{pinned(layout), pinned(layout)};
  for (Index first = 0; first < rows; first += each) {
    const Index count = std::min(each, rows - first);
    const Tensor tile = tiles.at(first / each % 2).slice(0, 0, count);
    write(first, tile);
    synchronize();  // which frees the other tile
    queue_copy(whole.slice(0, first, count), tile);
  }
  synchronize();
  return whole;
}

Tensor Context::download(const Tensor& tensor) {
  Tensor host = Tensor::host(tensor.dtype(), tensor.shape());
  copy(host, tensor);
  return host;
}

void Context::copy(const Tensor& to, const Tensor& from) {
  queue_copy(to, from);
  if (to.size() > 0 && (!to.device().is_gpu() || !from.device().is_gpu())) synchronize();
}

void Context::queue_copy(const Tensor& to, const Tensor& from) {
  if (to.dtype() != from.dtype() || to.shape() != from.shape()) {
    throw InputError(fmt::format("copy: {} {} does not fit {} {}", name_of(from.dtype()),
                                 to_string(from.shape()), name_of(to.dtype()),
                                 to_string(to.shape())));
  }
  if (!on_gpu() && (to.device().is_gpu() || from.device().is_gpu())) {
    throw InputError("copy: a CPU context cannot reach GPU memory");
  }
  if (to.size() == 0) return;
  const Index element = size_of(to.dtype());
  const bool whole = to.is_contiguous() && from.is_contiguous();
  backend_->copy({.to = to.storage().data.get(),
                  .to_stride = to.row_stride() * element,
                  .from = from.storage().data.get(),
                  .from_stride = from.row_stride() * element,
                  .rows = whole ? 1 : to.rows(),
                  .bytes = (whole ? to.size() : to.columns()) * element});
}

void Context::fill(const Storage& storage, std::byte value) {
  backend_->fill(storage.data.get(), storage.bytes, value);
}

}  // namespace vicinal
