// The blocked kernel: several steps for each trip to memory.
//
// A block takes a tile of rows and columns, a thread to a pack, and marches it through a run of
// planes. Its registers are a pipeline with a stage for each step. A plane enters the first stage,
// which updates its E; that completes the H of the plane before, which moves on to the next stage.
// So neighbours along the planes are the thread's own registers, and those in the tile pass through
// shared memory, behind one barrier for each stage. Blocks never wait for each other.
//
// It is written for a `Team`: a block on a GPU, or in the tests one that keeps what it is given
// until a barrier, and runs it thread by thread.
#pragma once

#include "vicinal/fdtd/kernels/lane.hpp"
#include "vicinal/fdtd/kernels/pack.hpp"

namespace vicinal::fdtd {

/// For 227 kB of shared memory, as on Hopper. Four stages fill the registers of 512 threads.
template <class Word>
using LargeTile = TileMemory<WordPair<Word>, 4, 512>;

/// For the 64 kB of Turing. GPUs with more hold several such blocks at once.
template <class Word>
using SmallTile = TileMemory<WordPair<Word>, 2, 192>;

/// Runs the stages from `Number` on, for the `turn`th plane of a run. True if a plane came out.
template <class Memory, int Number, class Team>
VICINAL_HOST_DEVICE bool run_stages(Team& team, const March& march, Stage stage, int turn) {
  stage.number = Number;
  team.each([=](auto& lane) { lane.publish(stage); });
  team.meet();
  if (Number == 0 && stage.plane + 1 < stage.end + march.steps) {
    const int next = stage.slot + 1 < Memory::ring ? stage.slot + 1 : 0;
    team.each([=, &team](auto& lane) { lane.fetch(team, stage.plane + 1, next); });
  }
  // While the pipeline fills, a stage's first two planes only give it their neighbours.
  const bool is_full = turn >= 2 * Number + 2;
  team.each([=](auto& lane) {
    lane.update_e(stage);
    if (is_full) lane.update_h(stage);
    lane.pass_on(stage);
  });
  if constexpr (Number + 1 < Memory::depth) {
    if (is_full && Number + 1 < march.steps) {
      --stage.plane;
      stage.slot = (stage.slot > 0 ? stage.slot : Memory::ring) - 1;
      return run_stages<Memory, Number + 1>(team, march, stage, turn);
    }
  }
  // The next plane's first stage would write the faces that this one reads.
  if (Number % 2 == 0) team.meet();
  return is_full;
}

template <class Memory, class Team>
VICINAL_HOST_DEVICE void march_run(Team& team, const March& march, int run) {
  const int begin = march.begin + run * march.run_planes;
  const int end = begin + march.run_planes < march.end ? begin + march.run_planes : march.end;
  const int first = begin - march.steps;
  team.each([=, &team](auto& lane) { lane.fetch(team, first, 0); });
  for (int plane = first, slot = 0; plane < end + march.steps; ++plane) {
    team.await_fetches();
    team.each([](auto& lane) { lane.receive(); });
    if (run_stages<Memory, 0>(team, march, {0, plane, slot, begin, end}, plane - first)) {
      team.each([done = plane - march.steps](auto& lane) { lane.store(done); });
    }
    slot = slot + 1 < Memory::ring ? slot + 1 : 0;
  }
}

}  // namespace vicinal::fdtd
