// A framework's process group, as the transport of a Communicator.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "python/native/runtime.hpp"
#include "vicinal/comm/communicator.hpp"

namespace vicinal::python {

/// Peers, each with an array of bytes.
using Parts = std::vector<std::pair<int, Tensor>>;
/// Starts to send and to receive, and gives the work that waits. For arrays on a GPU it is the
/// stream that waits.
using Post = std::function<Work(const Parts& sends, const Parts& receives, Stream stream)>;

/// Unless the group `sends_from_gpus`, rows go through the host.
SharedCommunicator communicator_of(Context& context, int rank, int size, const Post& post,
                                   bool sends_from_gpus);

}  // namespace vicinal::python
