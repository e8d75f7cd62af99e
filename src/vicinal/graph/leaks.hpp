// Features from which a model could read off the labels, or the ids.
#pragma once

#include "vicinal/graph/dataset.hpp"
#include "vicinal/io/observer.hpp"

namespace vicinal {

/// Leaves out each column that is a copy of the labels, and an array's column that counts its rows.
/// Throws an InputError for a table's column that holds the labels under other names, and for an
/// array's that may hold ids.
void leave_out_leaks(Dataset& data, const ReadObserver& observer);

}  // namespace vicinal
