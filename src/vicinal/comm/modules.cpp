#include "vicinal/comm/modules.hpp"

namespace vicinal {

void Library::attach_to(Communicator& communicator, const Timeout& timeout) const {
  const Module module(name());
  if (is_nvshmem) {
    return communicator.attach(module.entry<OpenNvshmem>()(communicator, timeout, options));
  }
  communicator.attach(module.entry<OpenNccl>()(communicator, timeout));
}

}  // namespace vicinal
