// A library may answer a fault with `exit`, or never return. So each rank first tries it in a child
// process, whose messages to the other children it carries.
#pragma once

#include <optional>

#include "vicinal/comm/modules.hpp"

namespace vicinal {

/// All ranks call it together, and get the same: why the library cannot be used, if it cannot.
std::optional<std::string> try_in_child(Communicator& communicator, const Library& library,
                                        double seconds);

/// All that the child does. Gives its exit status.
int run_child_trial();

}  // namespace vicinal
