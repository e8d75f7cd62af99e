// The blocked kernel: several steps for each trip to memory.
//
// A block takes a tile of rows and columns, and marches it through a run of planes. Its registers
// are a pipeline with a stage for each step. A plane enters the first stage, which updates its E;
// that completes the H of the plane before, which moves on to the next stage. So neighbours along
// the planes, and most of those along the rows, are a thread's own registers. The others pass
// through shared memory, behind one barrier for each stage. Blocks never wait for each other.
//
// It is written for a `Team`: a block on a GPU, or in the tests one that keeps what it is given
// until a barrier, and runs it thread by thread.
#pragma once

#include "vicinal/fdtd/kernels/lane.hpp"

namespace vicinal::fdtd {

/// For 227 kB of shared memory, as on Hopper. The rims are wasted work, so a tile must be large.
/// Three rows make fields 180 of a thread's 255 registers, where one would make them 60 of 128.
template <class Word>
using LargeTile = TileMemory<WordPair<Word>, 4, 256, 3>;

/// For the 64 kB of Turing, and for flat grids. GPUs with more hold several such blocks at once.
template <class Word>
using SmallTile = TileMemory<WordPair<Word>, 2, 192, 1>;

/// Runs the stages from `Number` on. One that has nothing to do still passes its plane on: were
/// there several ways through, the compiler would shuffle all the registers where they meet.
template <class Memory, int Number, class Team>
VICINAL_HOST_DEVICE void run_stages(Team& team, const March& march, const Stage& first) {
  const int slot = first.slot - Number + (first.slot < Number ? Memory::ring : 0);
  const Stage stage{Number, first.plane - Number, slot, first.begin, first.end};
  // Each step that is still to come needs one more plane at either end of the run.
  const int reach = march.steps - Number;
  const bool has_e =
      reach > 0 && stage.plane > stage.begin - reach && stage.plane < stage.end + reach;
  const bool has_h = has_e && stage.plane > stage.begin - reach + 1;
  if (has_e) team.each([=](auto& lane) { lane.publish(stage); });
  team.meet();
  // A row of the next plane in each stage, since what is on its way must fit in the L1 cache.
  if (Number < Memory::lane_rows && first.plane + 1 < first.end + march.steps) {
    const int next = first.slot + 1 < Memory::ring ? first.slot + 1 : 0;
    team.each([=, &team](auto& lane) { lane.fetch(team, first.plane + 1, next, Number); });
  }
  team.each([=](auto& lane) {
    if (has_e) lane.template update<electric>(stage);
    if (has_h) lane.template update<magnetic>(stage);
    lane.pass_on(stage);
  });
  if constexpr (Number + 1 < Memory::depth) {
    run_stages<Memory, Number + 1>(team, march, first);
  } else {
    team.each([=](auto& lane) { lane.store(stage); });
  }
}

template <class Memory, class Team>
VICINAL_HOST_DEVICE void march_run(Team& team, const March& march, int run) {
  static_assert((Memory::depth == 2 || Memory::depth == 4) && Memory::lane_rows <= Memory::depth);
  const int begin = march.begin + run * march.run_planes;
  const int end = begin + march.run_planes < march.end ? begin + march.run_planes : march.end;
  // The first turn only fetches.
  Stage first{0, begin - march.steps - 1, 0, begin, end};
  for (; first.plane < end + Memory::depth; ++first.plane) {
    team.await_fetches();
    team.each([](auto& lane) { lane.receive(); });
    run_stages<Memory, 0>(team, march, first);
    first.slot = first.slot + 1 < Memory::ring ? first.slot + 1 : 0;
  }
}

}  // namespace vicinal::fdtd
