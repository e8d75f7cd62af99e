#include "vicinal/io/npz.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <sstream>

#include <fmt/format.h>

#include "vicinal/io/entry_pool.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

std::vector<std::string> words_of(std::string_view text) {
  std::istringstream words{std::string(text)};
  return {std::istream_iterator<std::string>(words), {}};
}

class SparseReader {
 public:
  SparseReader(const NpzFile& file, std::string_view prefix, FilePart part)
      : file_(file), prefix_(prefix), part_(part) {}

  Entries read(bool may_be_infinite) && {
    const NpyFile shape = part("shape");
    if (shape.size() != 2) shape.fail("a matrix has two sizes; save a matrix");
    matrix_.rows = within(shape, 0, most_nodes + 1);
    matrix_.columns = within(shape, 1, most_nodes + 1);
    read_values(may_be_infinite);
    const std::string format = read_format();
    if (format == "csc") matrix_.transpose();
    if (format == "coo") {
      read_coordinates();
    } else {
      read_rows();
    }
    if (format == "csc") matrix_.transpose();
    return std::move(matrix_);
  }

 private:
  std::optional<NpyFile> find(const char* name) const { return file_.find(prefix_ + name); }

  NpyFile part(const char* name) const {
    if (auto array = find(name)) return *array;
    file_.fail_missing("whole sparse matrix", prefix_ + name);
  }

  static NodeId within(const NpyFile& array, Index position, Index count) {
    const Index value = array.whole(position);
    if (value >= 0 && value < count) return static_cast<NodeId>(value);
    array.fail(
        fmt::format("element {} is {}, out of range; use 0 to {}", position, value, count - 1));
  }

  std::string read_format() const {
    const auto array = find("format");
    if (!array) return file_.has(prefix_ + "indptr") ? "csr" : "coo";
    std::string format(array->size() == 1 ? array->strings()[0] : "");
    if (format == "csr" || format == "csc" || format == "coo") return format;
    array->fail(fmt::format("the format is {}; save the matrix's tocsr()", quote(format)));
  }

  void read_values(bool may_be_infinite) {
    const auto array = find("data");
    if (!array) return;
    value_count_ = array->size();
    const ItemRange own = part_.of(array->size());
    const Tensor values = array->read(DType::float32, own);
    const auto all = values.span<const float>();
    const auto bad = std::ranges::find_if(all, [&](float value) {
      return may_be_infinite ? std::isnan(value) : !std::isfinite(value);
    });
    if (bad != all.end()) {
      array->fail(fmt::format("element {} is {}; use finite numbers",
                              own.first + (bad - all.begin()), *bad));
    }
    if (std::ranges::count(all, 1.0F) < std::ssize(all)) values_ = values;
  }

  float value(Index entry) const { return values_ ? values_.data<float>()[entry - own_.first] : 1; }

  void gather(Index count, const auto& fill) {
    if (value_count_.value_or(count) != count) {
      fail_in(file_.path(), fmt::format("its sparse matrix has {} values for {} entries; save it "
                                        "again",
                                        value_count_.value_or(0), count));
    }
    own_ = part_.of(count);
    matrix_.gather(own_.size(), static_cast<bool>(values_),
                   [&](Index begin, Index end, EntryBuffer& buffer) {
                     fill(own_.first + begin, own_.first + end, buffer);
                   });
  }

  void read_coordinates() {
    const auto both = find("coords");
    const NpyFile rows = both ? *both : part("row");
    const NpyFile columns = both ? *both : part("col");
    const Index count = rows.size() / (both ? 2 : 1);
    if (columns.size() != rows.size()) columns.fail("it differs in size from row; save it again");
    gather(count, [&](Index begin, Index end, EntryBuffer& buffer) {
      for (Index e = begin; e < end; ++e) {
        buffer.add(within(rows, e, matrix_.rows),
                   within(columns, both ? count + e : e, matrix_.columns), value(e));
      }
    });
  }

  void read_rows() {
    const NpyFile indices = part("indices");
    const NpyFile starts = part("indptr");
    const Tensor held = starts.read(DType::int64);
    const auto offsets = held.span<const Index>();
    if (std::ssize(offsets) != matrix_.rows + 1 || offsets.front() != 0 ||
        offsets.back() != indices.size() || !std::ranges::is_sorted(offsets)) {
      starts.fail(fmt::format("it must hold {} offsets that rise from 0 to {}; save it again",
                              matrix_.rows + 1, indices.size()));
    }
    gather(indices.size(), [&](Index begin, Index end, EntryBuffer& buffer) {
      auto row =
          static_cast<NodeId>(std::ranges::upper_bound(offsets, begin) - offsets.begin() - 1);
      for (Index e = begin; e < end; ++e) {
        while (offsets[row + 1] <= e) ++row;
        buffer.add(row, within(indices, e, matrix_.columns), value(e));
      }
    });
  }

  const NpzFile& file_;
  std::string prefix_;
  FilePart part_;
  ItemRange own_;  ///< of the entries
  Entries matrix_;
  Tensor values_;
  std::optional<Index> value_count_;
};

}  // namespace

const ZipFile::Member* NpzFile::find_member(Keys keys) const {
  for (const std::string& key : words_of(keys)) {
    const std::string name = key + ".npy";
    const ZipFile::Member* found = nullptr;
    for (const ZipFile::Member& member : zip_.members()) {
      if (member.name == name) return &member;
      if (lower_case(member.name) == name) found = &member;
    }
    if (found != nullptr) return found;
  }
  return nullptr;
}

std::optional<NpyFile> NpzFile::find(Keys keys) const {
  const ZipFile::Member* member = find_member(keys);
  return member == nullptr ? std::nullopt : std::optional<NpyFile>(zip_.open(*member));
}

std::optional<NpyFile> NpzFile::only_array() const {
  const auto& members = zip_.members();
  if (members.size() != 1 || !members.front().name.ends_with(".npy")) return std::nullopt;
  return NpyFile(zip_.open(members.front()));
}

std::optional<std::string> NpzFile::find_prefix(Keys patterns) const {
  for (std::string& prefix : words_of(patterns)) {
    prefix.pop_back();
    if (has(prefix + "shape")) return prefix;
  }
  return std::nullopt;
}

std::optional<Entries> NpzFile::find_sparse(Keys patterns, bool may_be_infinite,
                                            FilePart part) const {
  const auto prefix = find_prefix(patterns);
  return prefix ? std::optional(SparseReader(*this, *prefix, part).read(may_be_infinite))
                : std::nullopt;
}

void NpzFile::fail_missing(std::string_view what, std::string_view key) const {
  std::string keys;
  for (const ZipFile::Member& member : zip_.members()) {
    if (keys.size() > 200 || !member.name.ends_with(".npy")) continue;
    keys += (keys.empty() ? "" : ", ") + quote(member.name.substr(0, member.name.size() - 4));
  }
  if (keys.empty()) fail_in(path(), "this zip archive holds no arrays; unpack it");
  fail_in(path(), fmt::format("it has no {} among {}; save an array '{}'", what, keys, key));
}

}  // namespace vicinal
