#include <cmath>

#include "tests/fdtd/emulator.hpp"
#include "tests/fdtd/problems.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/ranks.hpp"

namespace vicinal::test {
namespace {

constexpr Boundaries walls{fdtd::Boundary::conductor, fdtd::Boundary::conductor,
                           fdtd::Boundary::conductor};

class GridRefusals : public OnRanks {
 protected:
  static fdtd::Problem kicked(const fdtd::Cell& size = {9, 8, 7}) {
    fdtd::Problem problem = vacuum(size, walls, 0, 40);
    problem.waveforms = {{1, -1}};
    problem.sources = {{.box = {{3, 3, 3}}}};
    return problem;
  }

  Work solving(const fdtd::Problem& problem, int ranks = 1) {
    return [=, this] {
      on_ranks(ranks,
               [&](const SharedCommunicator& communicator) { solve(*communicator, problem); });
    };
  }
};

TEST_P(GridRefusals, AStepPastTheCourantLimit) {
  fdtd::Problem problem = kicked();
  problem.dt = 0.577;
  EXPECT_NO_THROW(solving(problem)());
  problem.dt = 0.578;
  EXPECT_TRUE(refuses(solving(problem), "1.001 times the Courant limit"));
  problem.dt = 0.5;
  problem.medium = [](int, const fdtd::Cell& cell) { return fdtd::Medium{cell[0] == 8 ? 0.5 : 1}; };
  EXPECT_TRUE(refuses(solving(problem, 3), "least epsilon is 0.5"));
}

TEST(GridInFloat16, FieldsThatGrowAgainLongAfterTheyDiedEndTheRun) {
  Context host(Device::cpu());
  Communicator alone(host);
  fdtd::Problem problem = vacuum({2, 2, 2}, walls, 0, 14'000);
  // The solver looks at the fields every 256 steps, but for the first few times.
  const auto growing_at = [&](int late_look) -> Work {
    fdtd::Kernels kernels = emulated_kernels(host, DType::float16, Emulated::plain);
    kernels.sweep = [](auto&&...) {};
    kernels.largest = [late_look, look = 0](auto&&...) mutable {
      ++look;
      return look == 1 ? 1 : look == late_look ? 0.05F : 1e-3F;
    };
    return [&, kernels] { solve_with(alone, problem, kernels); };
  };
  EXPECT_NO_THROW(growing_at(20)());
  try {
    growing_at(55)();
    ADD_FAILURE() << "the run went on";
  } catch (const Error& error) {
    EXPECT_TRUE(std::string(error.what()).find("had died away by step 32") != std::string::npos);
  }
}

TEST_P(GridRefusals, AMediumThatIsNotPhysical) {
  for (const fdtd::Medium& odd : {fdtd::Medium{0}, {-2}, {std::nan("")}, {1, -1}}) {
    fdtd::Problem problem = kicked();
    problem.medium = [odd](int component, const fdtd::Cell& cell) {
      return component == 1 && cell == fdtd::Cell{7, 2, 5} ? odd : fdtd::Medium();
    };
    EXPECT_TRUE(refuses(solving(problem, 2), odd.loss < 0
                                                 ? "ey of the cell (7, 2, 5) has absorption"
                                                 : "ey of the cell (7, 2, 5) has epsilon"));
  }
}

TEST_P(GridRefusals, ASourceOrMonitorOutsideTheDomain) {
  fdtd::Problem problem = kicked();
  problem.monitors = {{.box = {{0, 0, 5}, {1, 1, 3}}}};
  EXPECT_TRUE(
      refuses(solving(problem), "monitor 0, of 1 x 1 x 3 cells from (0, 0, 5), is not inside"));
  problem.sources[0].box.first[1] = -1;
  EXPECT_TRUE(refuses(solving(problem), "source 0"));
}

TEST_P(GridRefusals, MoreRanksThanPlanes) {
  EXPECT_TRUE(refuses(solving(kicked({4, 4, 4}), 5), "too few for 5 ranks"));
}

TEST_P(GridRefusals, ADomainTooLargeForMemory) {
  EXPECT_TRUE(refuses<MemoryError>(solving(kicked({30000, 30000, 30000})),
                                   "a domain of 30000 x 30000 x 30000 cells"));
}

TEST_P(GridRefusals, FieldsThatOverflow) {
  fdtd::Problem problem = kicked();
  problem.waveforms = {std::vector<float>(40, 3e38F)};
  EXPECT_TRUE(refuses<Error>(solving(problem, 2), "overflowed float32 within 16 steps"));
}

// In so dense a medium, H is a hundred times E.
TEST_P(GridRefusals, FieldsThatOverflowFloat16) {
  constexpr auto round = fdtd::Boundary::periodic;
  fdtd::Problem problem = vacuum({1, 1, 8}, {round, round, walls[2]}, 0, 4000);
  problem.waveforms = {std::vector<float>(4000, 1)};
  problem.sources = {{.box = {.size = problem.size()}}};
  problem.medium = [](int, const fdtd::Cell&) { return fdtd::Medium{1e4}; };
  Communicator alone(context());
  const auto run = [&] {
    if (context().on_gpu()) return solve(alone, problem, {.storage = DType::float16});
    return solve_with(alone, problem, emulated_kernels(context(), DType::float16, Emulated::plain));
  };
  EXPECT_TRUE(refuses<Error>(run, "use fp32"));
}

VICINAL_ON_CPU_AND_GPU(GridRefusals);

}  // namespace
}  // namespace vicinal::test
