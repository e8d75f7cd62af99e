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
  /// After a failure. The first process tells the others its `fault`, a hash; they wait a little,
  /// and give whether theirs is the same.
  virtual bool echoes_first(std::uint64_t fault) = 0;
  /// Ends every process of the job.
  virtual void abort(int status) = 0;
};

// What each module exports as `vicinal_open`. All ranks call it together.
using OpenMpi = std::unique_ptr<Cluster> (*)(const Timeout&);
using OpenNccl = std::unique_ptr<Channel> (*)(Communicator&, const Timeout&);
using OpenNvshmem = std::unique_ptr<Window> (*)(Communicator&, const Timeout&, bool only_gets);

}  // namespace vicinal
