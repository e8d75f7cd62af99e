// The two ways in which a Job runs its ranks.
#pragma once

#include "vicinal/comm/job.hpp"

namespace vicinal {

/// Ranks take the visible GPUs in turn.
Device device_of(const JobOptions& options, int local_rank);
std::unique_ptr<Context> make_context(const JobOptions& options, int rank, int local_rank);

void run_threads(const JobOptions& options, const RankBody& body);
void run_process(const JobOptions& options, const std::shared_ptr<Cluster>& cluster,
                 const RankBody& body);

}  // namespace vicinal
