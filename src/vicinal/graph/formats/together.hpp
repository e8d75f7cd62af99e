// What keeps processes of one mind while each reads its part of a file.
#pragma once

#include "vicinal/comm/communicator.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/graph/holders.hpp"
#include "vicinal/io/names.hpp"

namespace vicinal {

/// An id that is no row number, and may still be a name.
class StrangeId : public InputError {
 public:
  using InputError::InputError;
};

/// Calls `read`, which must not wait for the others. If it throws an InputError anywhere, all throw
/// that of the first part.
void read_together(const Holders& holders, const Work& read);

/// The strings of all parts, in their order.
StringList concatenate(const Holders& holders, StringList own);

/// The names of all parts, numbered as one reader would. `numbers` gets the new one of each `own`
/// name, or stays empty if they have not changed.
NameIndex merge_names(const Holders& holders, NameIndex own, std::vector<NodeId>& numbers);

}  // namespace vicinal
