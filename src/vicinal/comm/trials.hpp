// No transport is used untried: each first moves a known pattern between every two ranks.
#pragma once

#include <optional>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/comm/timeout.hpp"

namespace vicinal {

// All ranks make these calls together, and get the same answer.

/// Tries the messages, the sums and the window that the communicator has. Gives what went wrong.
std::optional<std::string> try_transport(Communicator& communicator);
/// The same, but it throws an Error, and ends the job if that hangs.
void require_working(Communicator& communicator, const Timeout& timeout);
/// A trial takes seconds, and one that hangs should not take the job's whole time-out.
Timeout for_trial(Timeout timeout);

/// In bytes a second, at [reader * ranks + owner], while every rank reads from another. It takes
/// the way that halos take.
std::vector<double> measure_links(Communicator& communicator);

}  // namespace vicinal
