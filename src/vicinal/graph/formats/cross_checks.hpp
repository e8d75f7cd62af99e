// What shows only once all of a data set's files have been read. Each throws an InputError.
#pragma once

#include "vicinal/graph/dataset.hpp"
#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

/// Whether ids stand beside rows that have none, and no file has shown if they count from 0 or 1.
bool first_id_is_open(const Reading& reading);
void require_known_first_id(const Reading& reading);

/// A file without ids may follow the ids, or the rows of a table that lists them in another order.
void require_known_row_order(const Dataset& data, const Reading& reading);

/// Dates in one table, and days or milliseconds in another, would put all edges before or after.
void require_one_unit_of_time(const Dataset& data);

/// A row of totals among named rows would be a node.
void refuse_node_of_totals(const Dataset& data);

/// Where only the edges name the nodes, a slip in a name would be a node.
void refuse_mistyped_name(const Dataset& data);

/// Where the labels may add nodes, ids that are spelt otherwise than the edges' would all be new.
void require_labels_to_meet_edges(const Dataset& data, const Path& labels);

}  // namespace vicinal
