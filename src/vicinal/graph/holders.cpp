#include "vicinal/graph/holders.hpp"

#include "vicinal/comm/communicator.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal {

Holders::Holders(std::shared_ptr<Communicator> processes)
    : processes_(processes->size() > 1 ? std::move(processes) : nullptr) {}

FilePart Holders::part() const {
  return {(*this)->rank(), (*this)->size()};
}

Communicator& Holders::operator*() const {
  if (processes_) return *processes_;
  static Context host(Device::cpu());
  static Communicator alone(host);
  return alone;
}

void require_whole(const Holders& holders) {
  if (holders.are_several()) throw Error("this needs the whole data set, which was read in parts");
}

}  // namespace vicinal
