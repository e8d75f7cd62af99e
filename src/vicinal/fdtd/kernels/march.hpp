// The blocked kernel: several steps for each trip to memory.
//
// A block takes a tile of rows and columns, and marches it through a run of planes. Its registers
// are a pipeline with a stage for each step. A plane enters the first stage, which updates its E;
// that completes the H of the plane before, which moves on to the next stage. So neighbours along
// the planes, and most of those along a row, are a thread's own registers. The others pass through
// shared memory, behind one barrier for each stage. Blocks never wait for each other.
//
// It is written for a `Team`: a block on a GPU, or in the tests one that keeps what it is given
// until a barrier, and runs it thread by thread.
#pragma once

#include "vicinal/fdtd/kernels/lane.hpp"

namespace vicinal::fdtd {

/// The rims are wasted work, so a tile must be large. This one's fields take 120 of a thread's 168
/// registers, and all its threads need Hopper's 227 kB of shared memory.
template <class Word, Polarization Live = Polarization::both>
using DeepTile = TileMemory<WordQuad<Word>, 4, 384, Live>;

/// For GPUs with little shared memory, such as Turing's 64 kB.
template <class Word>
using ShallowTile = TileMemory<WordQuad<Word>, 2, 256, Polarization::both>;

/// Runs the stages from `Number` on. In a whole launch, those at the ends of the run work on what
/// nobody will read, since a branch in each stage would cost more.
template <class Kind, int Number, class Team>
VICINAL_HOST_DEVICE void run_stages(Team& team, const Run& run, const Stage& first,
                                    const Stage& next) {
  using Memory = typename Kind::Memory;
  const int steps = Kind::is_whole ? Memory::depth : run.march->steps;
  const int slot = first.slot - Number + (first.slot < Number ? Memory::ring : 0);
  const Stage stage{Number, first.plane - Number, slot};
  // Each step that is still to come needs one more plane at either end of the run.
  const int reach = steps - Number;
  const bool has_e = reach > 0 && stage.plane > run.begin - reach && stage.plane < run.end + reach;
  const bool has_h = has_e && stage.plane > run.begin - reach + 1;
  team.each([=](auto& lane) { lane.publish(stage); });
  team.meet();
  team.each([=, &team](auto& lane) {
    if (Kind::is_whole || has_e) lane.update_e(stage, has_e);
    lane.update_h(stage, Kind::is_whole || has_h);
    // Reads of shared memory queue behind a fetch, so it comes where a warp will wait anyway.
    if (next.plane < run.end + steps) {
      if (Number == 0) lane.fetch_gains_and_psi(team, next);
      if (Number == 1) lane.fetch_losses(team, next);
      if (Number == 1) lane.fetch_field(team, next, electric);
      if (Number == Memory::depth / 2) lane.fetch_field(team, next, magnetic);
    }
    lane.pass_on(stage);
  });
  if constexpr (Number + 1 < Memory::depth) {
    run_stages<Kind, Number + 1>(team, run, first, next);
  } else {
    team.each([=](auto& lane) { lane.store(stage); });
  }
}

template <class Kind, class Team>
VICINAL_HOST_DEVICE void march_run(Team& team, const Run& run) {
  using Memory = typename Kind::Memory;
  static_assert(Memory::depth == 2 || Memory::depth == 4);
  Stage first{0, run.begin - run.march->steps, 0};
  team.meet();
  team.each([=, &team](auto& lane) {
    lane.fetch_gains_and_psi(team, first);
    lane.fetch_field(team, first, electric);
    lane.fetch_field(team, first, magnetic);
    lane.fetch_losses(team, first);
  });
  while (first.plane < run.end + Memory::depth) {
    const Stage next{0, first.plane + 1, first.slot + 1 < Memory::ring ? first.slot + 1 : 0};
    team.await_fetches();
    team.each([](auto& lane) { lane.receive(); });
    run_stages<Kind, 0>(team, run, first, next);
    first = next;
  }
}

template <class Memory, class Use>
void with_march_kind(const March& march, const Use& use) {
  const Grid& grid = march.grid;
  if (!march.is_whole(Memory::depth)) return use(MarchKind<Memory, Pass::any>());
  if constexpr (Memory::depth == 4 && !Memory::is_flat) {
    if (grid.is_even && !grid.has_outer_layers) return use(MarchKind<Memory, Pass::absorbed>());
    if (grid.is_even && !grid.has_losses) return use(MarchKind<Memory, Pass::lossless>());
  }
  use(MarchKind<Memory, Pass::whole>());
}

}  // namespace vicinal::fdtd
