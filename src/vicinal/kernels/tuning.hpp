// How a sum over neighbours is cut up and exchanged. The defaults leave every choice to Vicinal.
#pragma once

#include <cstdint>
#include <string_view>

#include "vicinal/core/base.hpp"

namespace vicinal {

enum class VisitOrder : std::uint8_t {
  automatic,  ///< by community where that brings neighbours closer
  as_given,   ///< for a plan that runs once or twice, and would not earn the search back
  community,
};

/// Whether a sum over edges without weights takes its dense blocks to the tensor cores. Only
/// Hopper's can, and only for a rank that is alone.
enum class Blocks : std::uint8_t {
  automatic,  ///< where the plan may choose its visit order, and finds enough of them
  never,
  always,
};

/// How a rank gets at other ranks' rows.
enum class Strategy : std::uint8_t {
  automatic,  ///< by the cost model
  direct,     ///< one kernel reads them where they lie, once for each edge
  pipelined,  ///< each comes once, in pieces, while local edges are summed
  bulk,       ///< each comes once, and then all is summed
  columns,    ///< a rank sums a slice of the columns, for a group of ranks
};

/// Who fetches one row together, under the direct strategy.
enum class Granularity : std::uint8_t { thread, warp, block };

Strategy parse_strategy(std::string_view name);
Granularity parse_granularity(std::string_view name);
std::string_view name_of(Strategy strategy);
std::string_view name_of(Granularity granularity);

/// A zero leaves the choice to the plan. The strategy, the chunk length, the pieces, the distance
/// and the blocks set the order of a sum, and so can change its last bits.
struct Tuning {
  static constexpr int most_pieces = 64;
  static constexpr int no_interleaving = -1;

  VisitOrder order = VisitOrder::automatic;
  Index chunk_length = 0;   ///< the most entries in a chunk
  Index sort_window = 0;    ///< see ScheduleOptions
  Index slice_columns = 0;  ///< columns per pass over the matrix; on a GPU 64 to 512 bytes
  int block_threads = 0;    ///< on a GPU: a multiple of 32, up to 1024
  Strategy strategy = Strategy::automatic;
  int pieces = 0;    ///< pipelined: of the halo
  int distance = 0;  ///< direct: local entries summed while a batch of remote rows is on its way
  Granularity granularity = Granularity::warp;
  Blocks blocks = Blocks::automatic;
  int slices = 0;  ///< columns: the ranks in a group
};

/// Throws an InputError unless it can run.
void validate(const Tuning& tuning);

}  // namespace vicinal
