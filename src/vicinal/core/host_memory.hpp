// Host allocation that refuses what cannot fit. Linux would grant it and kill the process later.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// "1.5 GB", in powers of ten.
std::string format_bytes(Index bytes);

/// The machine's memory, or the limit of this process's control group.
Index host_capacity_bytes();
/// What the system and that group can still give.
Index available_host_bytes();

/// Throws MemoryError unless `bytes` more fit.
void require_host_bytes(Index bytes);

/// Throws the MemoryError for a GPU that has only `free` bytes.
[[noreturn]] void refuse_gpu_bytes(Index bytes, Index free);

/// After many allocations of middling size, which the C library would keep.
void release_free_memory();

/// Never null, aligned to a cache line, not initialised.
std::shared_ptr<std::byte> allocate_host(Index bytes);

enum class Pages : std::uint8_t {
  small,  ///< which take memory only as far as they are written
  huge,   ///< which are quicker to come by
};

/// The same in pages of its own, which go back to the system when they are freed.
std::shared_ptr<std::byte> allocate_pages(Index bytes, Pages pages = Pages::small);

}  // namespace vicinal
