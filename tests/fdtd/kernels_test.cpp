#include <algorithm>
#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/fdtd/emulator.hpp"
#include "tests/fdtd/problems.hpp"
#include "tests/support/ranks.hpp"
#include "vicinal/fdtd/kernels/march.hpp"
#include "vicinal/fdtd/layout.hpp"
#include "vicinal/fdtd/reference.hpp"

namespace vicinal::test {
namespace {

using fdtd::Boundary;

constexpr Boundaries all_pml{Boundary::pml, Boundary::pml, Boundary::pml};
constexpr Boundaries all_periodic{Boundary::periodic, Boundary::periodic, Boundary::periodic};

double rounding_of(DType storage) {
  return storage == DType::float16 ? 8e-3 : 2e-6;
}

/// With only the sources whose E is, or is not, along the flat z.
fdtd::Problem polarized(fdtd::Problem problem, bool is_e_normal) {
  std::erase_if(problem.sources,
                [&](const fdtd::Source& each) { return (each.component == 2) != is_e_normal; });
  return problem;
}

/// Of unit cells, and perhaps without any loss.
fdtd::Problem even(const fdtd::Cell& size, const Boundaries& boundaries, bool has_losses) {
  fdtd::Problem problem = tangle(size, boundaries, 11, 107);
  problem.axes = vacuum(size, boundaries, 5, 11).axes;
  if (has_losses) return problem;
  problem.medium = [lossy = problem.medium](int component, const fdtd::Cell& cell) {
    return fdtd::Medium{lossy(component, cell).epsilon};
  };
  return problem;
}

fdtd::Problem dispersive(fdtd::Problem problem) {
  problem.poles = {{0, 0.1}, {0.7, 0}, {9, 0.3}};
  std::ranges::for_each(problem.axes, fdtd::suit_pml_to_poles);
  problem.medium = [plain = problem.medium](int component, const fdtd::Cell& cell) {
    fdtd::Medium medium = plain(component, cell);
    const auto strength = static_cast<float>(medium.epsilon - 1);
    medium.strengths = {strength, 3 - strength, cell[0] % 2 == 0 ? 50 * strength : 0};
    return medium;
  };
  return problem;
}

fdtd::Problem with_phases(fdtd::Problem problem) {
  for (int a = 0; a < 3; ++a) {
    if (problem.axes[a].periodic && problem.axes[a].cells() > 1) problem.axes[a].phase = 0.7 - a;
  }
  problem.sources.back().part = 1;
  return problem;
}

/// Sizes and boundaries of every kind, and then some that take several tiles along each axis.
std::vector<fdtd::Problem> odd_problems(unsigned count) {
  std::vector<fdtd::Problem> problems;
  for (unsigned seed = 0; seed < count; ++seed) {
    std::mt19937 random(seed);
    fdtd::Cell size;
    Boundaries boundaries;
    for (int a = 0; a < 3; ++a) {
      size[a] = random() % 5 == 0 ? 1 : 2 + static_cast<Index>(random() % 19);
      boundaries[a] = size[a] == 1 ? Boundary::periodic : static_cast<Boundary>(random() % 4);
    }
    problems.push_back(tangle(size, boundaries, 15, seed));
  }
  problems.push_back(tangle({9, 27, 77}, all_pml, 11, 100));
  problems.push_back(
      tangle({6, 25, 56}, {Boundary::absorber, Boundary::periodic, Boundary::periodic}, 11, 101));
  problems.push_back(
      tangle({12, 35, 61}, {Boundary::absorber, Boundary::absorber, Boundary::pml}, 11, 103));
  problems.push_back(
      tangle({1101, 9, 1}, {Boundary::pml, Boundary::pml, Boundary::periodic}, 11, 102));
  for (const bool is_e_normal : {false, true}) {
    const Boundaries flat{Boundary::pml, Boundary::pml, Boundary::periodic};
    problems.push_back(polarized(tangle({430, 33, 1}, flat, 11, 105), is_e_normal));
    problems.push_back(polarized(tangle({19, 21, 1}, all_periodic, 11, 106), is_e_normal));
  }
  problems.push_back(even({25, 37, 48}, all_pml, false));
  problems.push_back(
      even({13, 33, 56}, {Boundary::absorber, Boundary::absorber, Boundary::pml}, true));
  // More waveforms than a block keeps in shared memory.
  fdtd::Problem& many = problems.emplace_back(tangle({7, 9, 13}, all_periodic, 11, 104));
  many.waveforms.resize(12, many.waveforms[0]);
  many.sources[1].waveform = 11;
  return problems;
}

const std::vector<std::pair<fdtd::Problem, std::vector<Tensor>>>& solved_problems() {
  static const auto solved = [] {
    std::vector<std::pair<fdtd::Problem, std::vector<Tensor>>> all;
    for (const fdtd::Problem& problem : odd_problems(16)) {
      all.emplace_back(problem, fdtd::solve_reference(problem));
    }
    return all;
  }();
  return solved;
}

std::string name_of_size(const fdtd::Problem& problem) {
  return fmt::format("{}", fmt::join(problem.size(), " x "));
}

class GridKernels : public OnRanks {
 protected:
  std::vector<fdtd::SolveOptions> variants() {
    if (!context().on_gpu()) return {{}};
    std::vector<fdtd::SolveOptions> all;
    for (const DType storage : {DType::float32, DType::float16}) {
      all.push_back({.storage = storage, .blocked = false});
      for (const int depth : {2, 4}) all.push_back({.storage = storage, .tiles = {.depth = depth}});
    }
    return all;
  }
};

TEST_P(GridKernels, EqualTheReferenceOnOddSizes) {
  Communicator alone(context());
  for (const auto& [problem, expected] : solved_problems()) {
    for (const fdtd::SolveOptions& options : variants()) {
      EXPECT_LT(deviation(solve(alone, problem, options).recordings, expected),
                rounding_of(options.storage))
          << name_of_size(problem) << ", " << name_of(options.storage) << ", " << options.blocked
          << ", " << options.tiles.depth;
    }
  }
}

TEST_P(GridKernels, EqualTheReferenceWithPolesAndBlochPhasesOnAnyRanks) {
  const Boundaries layered{Boundary::pml, Boundary::periodic, Boundary::periodic};
  for (const fdtd::Problem& problem :
       {dispersive(tangle({13, 9, 19}, all_pml, 15, 1)),
        with_phases(tangle({21, 5, 11}, all_periodic, 15, 2)),
        with_phases(dispersive(tangle({22, 3, 16}, layered, 15, 3))),
        with_phases(dispersive(polarized(tangle({25, 18, 1}, layered, 15, 4), true))),
        with_phases(dispersive(polarized(tangle({25, 18, 1}, layered, 15, 5), false)))}) {
    const std::vector<Tensor> expected = fdtd::solve_reference(problem);
    for (const int ranks : {1, 3}) {
      on_ranks(ranks, [&](const SharedCommunicator& communicator) {
        const fdtd::Solution actual = solve(*communicator, problem);
        if (communicator->rank() > 0) return;
        EXPECT_LT(deviation(actual.recordings, expected), 1e-5) << name_of_size(problem);
      });
    }
  }
}

VICINAL_ON_EVERY_TARGET(GridKernels);

TEST(GridLayout, HasThreeComponentsWhereAFlatProblemHasOnePolarization) {
  const fdtd::Problem both = tangle({30, 30, 1}, all_periodic, 1, 1);
  const auto polarization_of = [](const fdtd::Problem& problem) {
    return fdtd::SlabLayout(problem, 8, 0, 1).grid().polarization;
  };
  EXPECT_EQ(polarization_of(both), fdtd::Polarization::both);
  EXPECT_EQ(polarization_of(polarized(both, true)), fdtd::Polarization::e_normal);
  EXPECT_EQ(polarization_of(polarized(both, false)), fdtd::Polarization::h_normal);
}

using GridRanks = GridKernels;

TEST_P(GridRanks, GiveTheFieldsOfOne) {
  for (const fdtd::Problem& problem :
       {tangle({61, 9, 22}, all_pml, 23, 1), tangle({50, 7, 12}, all_periodic, 23, 2),
        tangle({7, 5, 6}, all_pml, 23, 3), tangle({1, 1, 5}, all_periodic, 23, 4)}) {
    for (const fdtd::SolveOptions& options : variants()) {
      std::vector<Tensor> expected;
      for (const int ranks : {1, 2, 3}) {
        on_ranks(ranks, [&](const SharedCommunicator& communicator) {
          const fdtd::Solution actual = solve(*communicator, problem, options);
          if (communicator->rank() > 0) return;
          if (ranks == 1) {
            expected = actual.recordings;
            return;
          }
          EXPECT_EQ(deviation(actual.recordings, expected), 0) << name_of_size(problem);
        });
      }
    }
  }
}

VICINAL_ON_CPU_AND_GPU(GridRanks);

TEST(GridThreads, DoNotChangeABit) {
  Context context(Device::cpu());
  Communicator alone(context);
  const int threads = thread_count();
  // The first is cut into trapezoids. The second has too few planes, and is cut into rows.
  for (const fdtd::Cell& size : {fdtd::Cell{67, 50, 61}, fdtd::Cell{15, 110, 125}}) {
    const fdtd::Problem problem = tangle(size, all_pml, 11, 5);
    set_thread_count(1);
    const std::vector<Tensor> expected = solve(alone, problem).recordings;
    set_thread_count(3);
    EXPECT_EQ(deviation(solve(alone, problem).recordings, expected), 0) << name_of_size(problem);
  }
  set_thread_count(threads);
}

class GpuKernelsOnHost : public testing::TestWithParam<DType> {
 protected:
  static fdtd::Solution run(Communicator& communicator, const fdtd::Problem& problem,
                            Emulated kind) {
    return solve_with(communicator, problem,
                      emulated_kernels(communicator.context(), GetParam(), kind));
  }

  Context context_{Device::cpu()};
  Communicator alone_{context_};
};

TEST_P(GpuKernelsOnHost, EqualTheReferenceAndEachOther) {
  for (const auto& [problem, expected] : solved_problems()) {
    const std::vector<Tensor> plain = run(alone_, problem, Emulated::plain).recordings;
    EXPECT_LT(deviation(plain, expected), rounding_of(GetParam())) << name_of_size(problem);
    for (const Emulated kind : {Emulated::shallow_tiles, Emulated::deep_tiles}) {
      const fdtd::Solution solution = run(alone_, problem, kind);
      EXPECT_EQ(deviation(solution.recordings, plain), 0) << name_of_size(problem);
      EXPECT_TRUE(solution.tiles) << name_of_size(problem);
    }
  }
}

TEST_P(GpuKernelsOnHost, GiveTheSameFieldsOnThreeRanks) {
  for (const Boundaries& boundaries : {all_pml, all_periodic}) {
    const fdtd::Problem problem = tangle({53, 6, 12}, boundaries, 14, 6);
    const std::vector<Tensor> expected = run(alone_, problem, Emulated::plain).recordings;
    Job({.ranks = 3}).run([&](const SharedCommunicator& communicator) {
      const fdtd::Solution solution = run(*communicator, problem, Emulated::deep_tiles);
      EXPECT_TRUE(solution.tiles);
      if (communicator->rank() > 0) return;
      EXPECT_EQ(deviation(solution.recordings, expected), 0);
    });
  }
}

// The first problem's loss varies along its rows, and the second's does not. The last two have
// no outer layers, and rows that wrap round within a pack.
TEST_P(GpuKernelsOnHost, GiveTheSameFieldsInTilesOfAnyShape) {
  const fdtd::Kernels kernels = emulated_kernels(context_, GetParam(), Emulated::deep_tiles);
  for (const fdtd::Problem& problem :
       {tangle({7, 42, 44}, all_pml, 11, 8), tangle({7, 43, 44}, all_pml, 11, 9),
        tangle({13, 31, 47}, {Boundary::absorber, Boundary::periodic, Boundary::pml}, 11, 10),
        tangle({9, 11, 57}, all_periodic, 11, 11)}) {
    const std::vector<Tensor> expected = run(alone_, problem, Emulated::plain).recordings;
    for (const fdtd::TileShape wish :
         {fdtd::TileShape{.columns = 5}, {.columns = 22, .planes = 2}}) {
      const fdtd::Solution solution = solve_with(alone_, problem, kernels, {.tiles = wish});
      const fdtd::TileShape used = solution.tiles.value_or(fdtd::TileShape());
      EXPECT_EQ(used.depth, 4);
      EXPECT_LE(used.columns, wish.columns);
      EXPECT_EQ(deviation(solution.recordings, expected), 0)
          << name_of_size(problem) << ", " << wish.columns;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, GpuKernelsOnHost, testing::Values(DType::float32, DType::float16),
                         [](const auto& each) { return std::string(name_of(each.param)); });

std::vector<fdtd::Tile> blocks_of(const fdtd::SlabLayout& layout, const fdtd::Grid& grid,
                                  const fdtd::BlockLimits& limits) {
  const auto tiling = fdtd::Tiling::choose(grid, layout.tiled_axes(), layout.pack_cells(), limits);
  return tiling ? tiling->blocks(layout.begin(), layout.end()) : std::vector<fdtd::Tile>();
}

TEST(GridTiles, OwnEveryPackOnceAndFitTheirBlock) {
  for (int trial = 0; trial < 40; ++trial) {
    std::mt19937 random(trial);
    const auto draw = [&](int most) { return 1 + static_cast<Index>(random() % most); };
    const fdtd::Problem problem = vacuum({draw(300), draw(200), draw(300)},
                                         trial % 5 == 0 ? all_periodic : all_pml, draw(40), 1);
    const fdtd::SlabLayout layout(problem, trial % 2 == 0 ? 4 : 8, 0, 1);
    const fdtd::BlockLimits limits = trial < 20
                                         ? fdtd::DeepTile<fdtd::Single>::limits(227 << 10, 132)
                                         : fdtd::ShallowTile<fdtd::Single>::limits(64 << 10, 40);
    fdtd::Grid grid = layout.grid();
    grid.loss_columns = trial % 3 == 0 ? grid.columns : 1;
    const fdtd::Box packs{{layout.begin(), 0, 0},
                          {layout.end() - layout.begin(), grid.rows, grid.columns}};
    std::vector<int> owners(packs.cells());
    for (const fdtd::Tile& tile : blocks_of(layout, grid, limits)) {
      ASSERT_LE(tile.threads(), limits.threads);
      ASSERT_LE(tile.end - tile.begin, limits.planes);
      ASSERT_LE(limits.bytes_for(tile, grid), limits.shared_bytes);
      for (int thread = 0; thread < tile.threads(); ++thread) {
        const auto [y, z] = std::div(thread, tile.columns.count);
        if (!tile.rows.owns(y) || !tile.columns.owns(z)) continue;
        for (int plane = tile.begin; plane < tile.end; ++plane) {
          ++owners.at(packs.place(
              {plane, tile.rows.index(y, grid.rows), tile.columns.index(z, grid.columns)}));
        }
      }
    }
    EXPECT_EQ(std::ranges::count(owners, 1), packs.cells()) << name_of_size(problem);
  }
}

TEST(GridTiles, WasteUnderAThirdOfTheirWorkOnAWideSlab) {
  for (const auto& [height, pack] : {std::pair(112, 8), {56, 4}}) {
    const fdtd::Problem problem = vacuum(
        {1001, 1001, height}, {Boundary::absorber, Boundary::absorber, Boundary::pml}, pack, 1);
    const fdtd::SlabLayout layout(problem, pack, 0, 1);
    const fdtd::Tile tile =
        blocks_of(layout, layout.grid(), fdtd::DeepTile<fdtd::Single>::limits(227 << 10, 132))
            .at(1);
    EXPECT_GT(3 * (tile.rows.own_end - tile.rows.own_begin) * tile.columns.count, 2 * 384);
  }
}

}  // namespace
}  // namespace vicinal::test
