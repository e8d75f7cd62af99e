// NumPy's .npz, and the sparse matrices in it.
#pragma once

#include <optional>
#include <string>

#include "vicinal/io/entries.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/zip.hpp"

namespace vicinal {

/// Keys are in lower case, and match in any. Arrays that are not asked for are not looked at.
class NpzFile {
 public:
  /// Between blanks, the likeliest first.
  using Keys = std::string_view;

  explicit NpzFile(const Path& path, const ReadObserver& observer = {}) : zip_(path, observer) {}

  const Path& path() const { return zip_.path(); }
  bool has(Keys keys) const { return find_member(keys) != nullptr; }
  /// The array of the first key that it has.
  std::optional<NpyFile> find(Keys keys) const;
  /// If it has just one.
  std::optional<NpyFile> only_array() const;

  /// A matrix in SciPy's parts, as CSR, CSC or COO, whose keys are one of these with the part's
  /// name for the *. Values that are all 1 are left out.
  std::optional<Entries> find_sparse(Keys patterns, bool may_be_infinite = false,
                                     FilePart part = {}) const;
  bool has_sparse(Keys patterns) const { return find_prefix(patterns).has_value(); }

  /// Says that it lacks `what`, which arrays it has, and what to call the missing one.
  [[noreturn]] void fail_missing(std::string_view what, std::string_view key) const;

 private:
  const ZipFile::Member* find_member(Keys keys) const;
  std::optional<std::string> find_prefix(Keys patterns) const;

  ZipFile zip_;
};

}  // namespace vicinal
