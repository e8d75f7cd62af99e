// Tables of edges whose ids are looked up once all have been read: the two ends may be of two
// types, and the relation may say which.
#pragma once

#include "vicinal/graph/dataset.hpp"
#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

/// Those of this holder's part of the file.
struct NamedEdges {
  EdgeFile file;
  StringList sources = {};
  StringList targets = {};
  StringList relations = {};  ///< empty without that column
  std::vector<float> weights = {};
};

/// Without a header, three columns are a head, a relation and a tail if they `may_be_triples`.
/// `ends` are further names that the header may have for the source and the target.
NamedEdges read_named_edges(const Path& path, const ReadOptions& options, bool may_be_triples,
                            const std::array<std::string, 2>& ends = {},
                            const Holders& holders = {});

/// Each once, of all holders.
NameIndex distinct_names(const Holders& holders, const std::vector<const StringList*>& lists);

/// The number of each name among the `relations`, which are made of them if there are none. A name
/// that is not there is an error, or under --unknown-edges drop -1.
std::vector<NodeId> number_relations(const StringList& names, const EdgeFile& file,
                                     const ReadOptions& options, std::vector<Relation>& relations);

/// Among the data set's nodes and relations. Throws an InputError for a row that names others.
ListedEdges find_edges(const NamedEdges& named, const Dataset& data);

/// A table of edges with a column of parts, for a data set whose task is on its listed edges.
Tensor read_edge_split(const Path& path, const ReadOptions& options, Dataset& data);

}  // namespace vicinal
