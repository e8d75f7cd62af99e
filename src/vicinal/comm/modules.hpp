// MPI, NCCL and NVSHMEM each sit behind a module, which src/vicinal/transports holds.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/comm/timeout.hpp"
#include "vicinal/core/module.hpp"

namespace vicinal {

/// The processes that mpirun or srun started.
class Cluster : public HostTransport {
 public:
  /// Among the ranks on this machine.
  virtual int local_rank() const = 0;
  virtual int local_size() const = 0;
  /// For CPU ranks that are all on one machine.
  virtual std::unique_ptr<Window> make_shared_window(Communicator& communicator) = 0;
  /// After a failure: tells the others, and listens a little. Of those that fail at about the same
  /// time, one is to report it.
  virtual bool reports_failure() = 0;
  /// Ends every process of the job.
  virtual void abort(int status) = 0;
};

struct NvshmemOptions {
  bool only_gets = false;
  bool must_grow = false;  ///< refuses a heap that takes all its memory at the start
  int sharers = 1;         ///< the most ranks on one GPU
};

// What each module exports as `vicinal_open`. All ranks call it together.
using OpenMpi = std::unique_ptr<Cluster> (*)(const Timeout&);
using OpenNccl = std::unique_ptr<Channel> (*)(Communicator&, const Timeout&);
using OpenNvshmem = std::unique_ptr<Window> (*)(Communicator&, const Timeout&, NvshmemOptions);

/// One of the two libraries between GPUs.
struct Library {
  bool is_nvshmem = false;
  NvshmemOptions options = {};

  const char* name() const { return is_nvshmem ? "nvshmem" : "nccl"; }
  /// Gives the communicator its channel or its window.
  void attach_to(Communicator& communicator, const Timeout& timeout) const;
};

}  // namespace vicinal
