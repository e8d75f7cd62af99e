// Moving rows between the holders of a data set. A sparse matrix has its full shape on each, and
// the rows that others hold are empty.
#pragma once

#include <functional>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/graph/features.hpp"

namespace vicinal {

/// Of lists of one length: at each place all ranks' values, joined in the ranks' order.
template <class T, class Join = std::plus<>>
std::vector<T> combine_each(Communicator& ranks, std::vector<T> own, Join join = {}) {
  if (ranks.size() == 1) return own;
  std::vector<std::span<const T>> ranges(ranks.size());
  for (int peer = 0; peer < ranks.size(); ++peer) {
    const ItemRange range = FilePart{peer, ranks.size()}.of(std::ssize(own));
    ranges[peer] = std::span(own).subspan(range.first, range.size());
  }
  std::vector<std::vector<T>> terms = ranks.all_to_all(ranges);
  for (const std::vector<T>& term : std::span(terms).subspan(1)) {
    std::ranges::transform(terms[0], term, terms[0].begin(), join);
  }
  own = std::move(terms[0]);
  terms.clear();
  return ranks.concatenate(std::move(own));
}

/// As `make_csr`, of the entries that they have between them, in their order.
Csr make_csr(const Holders& holders, Entries entries, CsrOptions options = {});
/// Of a matrix that all have, whole rows with an even part of the entries. It reads none of those.
Csr held_range(const Holders& holders, Csr whole);
Csr transpose(const Holders& holders, const Csr& held);
/// Those of the whole matrix.
Tensor whole_offsets(const Holders& holders, const Csr& held);

/// The entries of whole rows that a part has, of a file with these offsets.
ItemRange entries_in_part(const Tensor& offsets, FilePart part);
/// The offsets of a matrix that has only those.
Tensor offsets_within(const Tensor& offsets, ItemRange entries);

// Each asks for its own int32 `rows`, and gets a copy of them.

Csr take_rows(const Holders& holders, const Csr& held, const Tensor& rows);
/// Dense rows that none holds are NaN.
Features take_rows(const Features& features, const Tensor& rows);

/// What `of` makes of each node's dense row.
std::vector<float> map_rows(const Features& features, const std::function<float(const float*)>& of);

}  // namespace vicinal
