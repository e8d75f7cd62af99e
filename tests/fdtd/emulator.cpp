#include "tests/fdtd/emulator.hpp"

#include <cstring>
#include <vector>

#include <gtest/gtest.h>

#include "vicinal/fdtd/kernels/march.hpp"
#include "vicinal/fdtd/kernels/plain.hpp"

namespace vicinal::test {
namespace {

/// As unkind as a GPU may be. Each thread runs alone from one barrier to the next, in an order that
/// turns round, memory starts as NaN, and a fetch is NaN until it is awaited.
template <class Kind>
class HostTeam {
 public:
  using Memory = typename Kind::Memory;
  using Lane = fdtd::TileLane<Kind>;
  using Pack = typename Memory::Pack;

  static void march(const fdtd::March& march, Index block, Index shared_bytes) {
    const fdtd::Tile& tile = march.tiles[block];
    HostTeam team(march, tile, shared_bytes, block % 2 == 1);
    fdtd::march_run<Kind>(team, {&march, tile.begin, tile.end});
    team.meet();
  }

  HostTeam(const fdtd::March& march, const fdtd::Tile& tile, Index shared_bytes, bool backwards)
      : shared_(shared_bytes, 0xff), fetches_(tile.threads()), backwards_(backwards) {
    for (int thread = 0; thread < tile.threads(); ++thread) {
      lanes_.emplace_back(march, tile, *reinterpret_cast<Memory*>(shared_.data()), thread);
    }
  }

  void each(std::function<void(Lane&)> body) { queued_.push_back(std::move(body)); }

  void meet() {
    for (std::size_t i = 0; i < lanes_.size(); ++i) {
      thread_ = backwards_ ? lanes_.size() - 1 - i : i;
      for (const auto& body : queued_) body(lanes_[thread_]);
    }
    queued_.clear();
    backwards_ = !backwards_;
  }

  void fetch(Pack& to, const Pack& from) {
    if (reinterpret_cast<unsigned char*>(&to + 1) > shared_.data() + shared_.size()) {
      throw Error("a fetch goes beyond the block's shared memory");
    }
    std::memset(&to, 0xff, sizeof(Pack));
    fetches_[thread_].emplace_back(&to, from);
  }

  void await_fetches() {
    each([this](Lane&) {
      for (const auto& [to, value] : fetches_[thread_]) *to = value;
      fetches_[thread_].clear();
    });
  }

 private:
  std::vector<unsigned char> shared_;
  std::vector<Lane> lanes_;
  std::vector<std::function<void(Lane&)>> queued_;
  std::vector<std::vector<std::pair<Pack*, Pack>>> fetches_;
  std::size_t thread_ = 0;
  bool backwards_;
};

template <class Memory>
fdtd::BlockedKernel emulate_blocks(Index shared_bytes) {
  const fdtd::BlockLimits limits = Memory::limits(shared_bytes, 8);
  return {limits, [limits](const fdtd::March& march) {
            ASSERT_LE(march.threads, Memory::threads);
            ASSERT_LE(march.shared_bytes, limits.shared_bytes);
            fdtd::with_march_kind<Memory>(march, [&]<class Kind>(Kind) {
              for (Index block = 0; block < march.blocks; ++block) {
                HostTeam<Kind>::march(march, block,
                                      limits.bytes_for(march.tiles[block], march.grid));
              }
            });
          }};
}

template <class Pack, class Kind>
void emulate_half_step(const fdtd::Grid& grid, void* state, const fdtd::HalfStep& half) {
  for (int plane = half.begin; plane < half.end; ++plane) {
    for (int row = 0; row < grid.rows * grid.parts; ++row) {
      const fdtd::RowUpdate<Pack, Kind> update(grid, state, plane, row % grid.rows, half.step,
                                               row / grid.rows);
      for (int column = 0; column < grid.columns; ++column) update(column);
    }
  }
}

template <class Word>
void emulate(fdtd::Kernels& kernels, Emulated kind) {
  using Pack = fdtd::WordQuad<Word>;
  kernels.pack_cells = Pack::cells;
  kernels.sweep = [](const fdtd::Grid& grid, void* state, const fdtd::Trapezoid& whole) {
    whole.by_half_steps([&](const fdtd::HalfStep& half) {
      with_update_kind(grid, half.side,
                       [&]<class Kind>(Kind) { emulate_half_step<Pack, Kind>(grid, state, half); });
    });
  };
  if (kind == Emulated::plain) return;
  using enum fdtd::Polarization;
  const Index bytes = kind == Emulated::deep_tiles ? 227 << 10 : 64 << 10;
  kernels.blocked = {kind == Emulated::deep_tiles ? emulate_blocks<fdtd::DeepTile<Word>>(bytes)
                                                  : emulate_blocks<fdtd::ShallowTile<Word>>(bytes),
                     emulate_blocks<fdtd::DeepTile<Word, e_normal>>(bytes),
                     emulate_blocks<fdtd::DeepTile<Word, h_normal>>(bytes)};
}

}  // namespace

fdtd::Kernels emulated_kernels(Context& context, DType storage, Emulated kind) {
  fdtd::Kernels kernels = fdtd::cpu_kernels(context);
  kernels.storage = storage;
  if (storage == DType::float16) {
    emulate<fdtd::Halves>(kernels, kind);
  } else {
    emulate<fdtd::Single>(kernels, kind);
  }
  return kernels;
}

}  // namespace vicinal::test
