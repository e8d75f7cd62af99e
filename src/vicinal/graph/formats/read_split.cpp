#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "vicinal/graph/formats/files.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/graph/split.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr std::array parts{Part::train, Part::valid, Part::test};
constexpr auto split_names = std::to_array<std::string_view>({"split", "part", "set"});

std::optional<Part> parse_part(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "train" || word == "training") return Part::train;
  if (word == "valid" || word == "val" || word == "validation" || word == "dev") return Part::valid;
  if (word == "test" || word == "testing") return Part::test;
  if (is_missing(word) || word == "none" || word == "-1") return Part::none;
  return std::nullopt;
}

/// For train, valid and test.
std::array<std::optional<Index>, 3> mask_columns(const Table& table) {
  const auto find = [&](std::initializer_list<std::string_view> names) {
    return table.find({names.begin(), names.size()});
  };
  return {find({"train_mask", "train", "is_train"}),
          find({"val_mask", "valid_mask", "val", "valid", "validation", "is_val", "is_valid"}),
          find({"test_mask", "test", "is_test"})};
}

bool is_named_mask(const Table& table, Index column) {
  return lower_case(table.name(column)).ends_with("mask");
}

bool is_numbered_split(std::string_view name) {
  const std::size_t stem = name.find_last_not_of("0123456789") + 1;
  return stem < name.size() && fits_name(name.substr(0, stem), "split");
}

/// Those that are named so or whose words are parts, in the order of their names, such as split_9
/// and split_10.
std::vector<Index> columns_of_parts(const Table& table) {
  const SampleRows sample = table.sample();
  std::vector<Index> columns;
  for (Index column = 0; column < table.columns(); ++column) {
    const auto is_part = [&](const SampleRow& row) {
      return parse_part(row.cell(column)).has_value();
    };
    const auto is_in_one = [&](const SampleRow& row) {
      return parse_part(row.cell(column)) != Part::none;
    };
    if (is_numbered_split(table.name(column)) ||
        (holds_words(sample, column) && std::ranges::all_of(sample, is_part) &&
         std::ranges::any_of(sample, is_in_one))) {
      columns.push_back(column);
    }
  }
  std::ranges::stable_sort(columns, {}, [&](Index column) {
    return std::pair(table.name(column).size(), table.name(column));
  });
  return columns;
}

/// The one that is named so, or else those.
std::vector<Index> offered_splits(const Table& table) {
  const auto named = table.find(std::span(split_names).first(1));
  return named ? std::vector{*named} : columns_of_parts(table);
}

std::string part_complaint(std::string_view word) {
  return fmt::format("the split is {}; write train, valid or test", quote(word));
}

class SplitReader {
 public:
  explicit SplitReader(Reading& reading)
      : reading_(reading),
        nodes_(reading.nodes),
        options_(reading.options),
        split_(nodes_.count.value_or(0), Part::none) {}

  Tensor read(const Path& path) && {
    if (is_folder(path)) {
      read_folder(path);
    } else if (const FileKind kind = kind_of_file(path); kind == FileKind::npy) {
      read_parts(NpyFile(path));
    } else if (kind == FileKind::npz) {
      read_archive(NpzFile(path));
    } else {
      read_table(path);
    }
    if (options_.split_index >= splits_) {
      fail_in(path, fmt::format("it has {} {}; give --split-index 0{}", splits_,
                                splits_ == 1 ? "split" : "splits",
                                splits_ == 1 ? "" : fmt::format(" to {}", splits_ - 1)));
    }
    reading_.splits = splits_;
    if (splits_ > 1 && !options_.takes_all_splits) {
      options_.text.observer.note(path, fmt::format("of its {} splits, --split-index {} is used",
                                                    splits_, options_.split_index));
    }
    return Tensor::of(split_);
  }

 private:
  Index count() const { return std::ssize(split_); }

  void add(const Path& path, Index node, Part part) {
    if (split_[node] != Part::none && split_[node] != part) {
      fail_in(path, fmt::format("{} is in two parts of the split; keep it in one",
                                with_noun(nodes_, node)));
    }
    split_[node] = part;
  }

  void read_parts(const NpyFile& file) {
    if (file.holds_booleans() || columns_for_nodes(file, nodes_) != 1) {
      file.fail(
          "a mask does not say which part is which; use 0 for train, 1 for valid and 2 for test");
    }
    reading_.without_ids.push_back({file.path(), "split", true});
    if (!file.holds_strings()) {
      std::ranges::copy(file.read(DType::int8).span<const Part>(), split_.begin());
      return;
    }
    const StringList words = file.strings();
    for (Index node = 0; node < count(); ++node) {
      const auto part = parse_part(words[node]);
      if (!part) file.fail(part_complaint(words[node]));
      split_[node] = *part;
    }
  }

  void read_archive(const NpzFile& file) {
    if (const auto array = parts_in(file)) return read_parts(*array);
    const auto members = members_in(file);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (const auto& array = members.at(i)) read_members(*array, parts.at(i));
    }
  }

  bool holds_mask(const NpyFile& file) const {
    const Shape& shape = file.shape();
    if (shape.empty() || shape.size() > 2) {
      file.fail("it is neither a mask nor a list of nodes; save one");
    }
    bool is_mask = std::ranges::count(shape, count()) > 0;
    for (Index i = 0; is_mask && i < file.size(); ++i) {
      is_mask = file.real(i) == 0 || file.real(i) == 1;
    }
    if (file.holds_booleans() && !is_mask) {
      file.fail(fmt::format("its shape is {}; give a mask of {} nodes", to_string(shape), count()));
    }
    return is_mask;
  }

  /// A mask or a list of rows; or one of those for each of several splits.
  void read_members(const NpyFile& file, Part part) {
    const Shape& shape = file.shape();
    const bool is_mask = holds_mask(file);
    const bool by_column = shape.size() == 2 && (is_mask ? shape[1] != count() : shape[1] == 1);
    const Index splits = shape.size() == 1 ? 1 : shape[by_column ? 1 : 0];
    if (splits == 0) return;
    // Some data sets have many training masks and one test mask.
    splits_ = splits_ == 1 || splits == 1 ? std::max(splits_, splits) : std::min(splits_, splits);
    const Index chosen = std::min(options_.split_index, splits - 1);
    const Index length = file.size() / splits;
    for (Index i = 0; i < length; ++i) {
      const Index value = file.whole(by_column ? i * splits + chosen : chosen * length + i);
      if (!is_mask && (value < 0 || value >= count())) {
        file.fail(fmt::format("it lists row {}, out of range; use 0 to {}", value, count() - 1));
      }
      if (!is_mask || value == 1) add(file.path(), is_mask ? i : value, part);
    }
  }

  void read_folder(const Path& folder) {
    const std::array files = find_split_lists(folder);
    if (files[0].empty()) {
      fail_in(folder, "it holds no train.csv; give --split a folder with train, valid and test");
    }
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (files.at(i).empty()) continue;
      if (kind_of_file(files.at(i)) == FileKind::npy) {
        read_members(NpyFile(files.at(i)), parts.at(i));
      } else {
        read_list(files.at(i), parts.at(i));
      }
    }
  }

  void read_list(const Path& path, Part part) {
    NodeTable rows(path, {"split"}, reading_);
    // pandas writes its index before a list.
    const bool follows_index = rows.is_index(0) && rows.table().columns() == 2 && rows.key() == 0;
    rows.set_key(follows_index ? 1 : rows.key().value_or(0));
    rows.read(std::vector<Index>(), Cells::finite, "");
    rows.place();
    for (Index node = 0; node < count(); ++node) {
      if (rows.has_row(node)) add(path, node, part);
    }
  }

  void read_table(const Path& path) {
    TableRole role{"split", {split_names.begin(), split_names.end()}};
    role.expect({options_.split_column});
    NodeTable rows(path, role, reading_);
    const Table& table = rows.table();
    const std::vector<Index> offered =
        options_.split_column.empty()
            ? offered_splits(table)
            : std::vector{table.chosen(options_.split_column, "--split-column")};
    splits_ = std::max<Index>(std::ssize(offered), 1);
    std::optional<Index> named;
    if (!offered.empty()) named = offered[std::min(options_.split_index, splits_ - 1)];
    if (!named && !mask_columns(table)[0]) named = table.find(split_names);
    if (!named && mask_columns(table)[0]) return read_masks(rows);
    rows.guess_key(named && offered.empty() ? std::vector{*named} : offered);
    const std::vector<Index> columns = named ? std::vector{*named} : rows.other_columns();
    if (columns.size() != 1) {
      fail_in(path, "it is not clear which column holds the split; name it with --split-column");
    }
    rows.read(columns, Cells::words, "the split");
    const Tensor codes = rows.place();
    const bool is_coded = std::ranges::count(codes.span<const float>(), 2.0F) > 0;
    for (Index node = 0; const float code : codes.span<const float>()) {
      auto part = parse_part(rows.word(node));
      // Without a 2, zeros and ones may be a mask.
      if (is_coded && (code == 0 || code == 1 || code == 2)) {
        part = parts.at(static_cast<int>(code));
      }
      if (!part) rows.fail(node, part_complaint(rows.word(node)));
      split_[node++] = *part;
    }
  }

  void read_masks(NodeTable& rows) {
    const auto masks = mask_columns(rows.table());
    std::vector<Index> columns;
    std::vector<Part> marked;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (const auto column = masks.at(i)) {
        columns.push_back(*column);
        marked.push_back(parts.at(i));
      }
    }
    rows.guess_key(columns);
    rows.read(columns, Cells::numbers, "the mask");
    const Tensor values = rows.place();
    for (Index i = 0; i < values.size(); ++i) {
      const Index node = i / values.columns();
      const float value = values.data<float>()[i];
      if (value == 1) add(rows.table().path(), node, marked[i % values.columns()]);
      if (value != 0 && value != 1 && !std::isnan(value)) {
        rows.fail(node, "a mask is neither 0 nor 1; write one of those");
      }
    }
  }

  Reading& reading_;
  Nodes& nodes_;
  const ReadOptions& options_;
  std::vector<Part> split_;
  Index splits_ = 1;
};

}  // namespace

std::vector<Index> split_columns(const Table& table, const ReadOptions& options) {
  std::vector<std::optional<Index>> found{table.find(std::span(split_names).first(1))};
  std::vector<Index> columns = columns_of_parts(table);
  const bool is_the_split = is_same_file(table.path(), options.split);
  if (is_the_split && !options.split_column.empty()) {
    found.push_back(table.find_chosen(options.split_column));
  } else if (is_the_split && !found[0] && columns.empty() && !mask_columns(table)[0]) {
    found.push_back(table.find(split_names));
  }
  for (const auto mask : mask_columns(table)) {
    if (mask && (is_the_split || is_named_mask(table, *mask))) found.push_back(mask);
  }
  for (const auto column : found) {
    if (column) columns.push_back(*column);
  }
  return columns;
}

bool has_split_columns(const Path& path, const ReadOptions& options) try {
  if (kind_of_file(path) != FileKind::table) return false;
  Reading reading{options};
  reading.options.text.observer = {};
  TableRole role{"features", {label_names.begin(), label_names.end()}};
  role.expect({"split", options.split_column});
  const NodeTable rows(path, role, reading);
  const Table& table = rows.table();
  if (!options.split_column.empty()) return table.find_chosen(options.split_column).has_value();
  const auto masks = mask_columns(table);
  return (table.has_header() && !offered_splits(table).empty()) ||
         (masks[0] && (masks[2] || is_named_mask(table, masks[0].value_or(0))));
} catch (const InputError&) {
  return false;  // for its own reader to tell
}

Tensor read_split(const Path& path, Reading& reading, const Tensor& labels) {
  // Only a node that has a label can be in it.
  const bool was_open = std::exchange(reading.nodes.is_open, false);
  const Tensor split = SplitReader(reading).read(path);
  reading.nodes.is_open = was_open;
  return checked_split(split, labels, path, reading.nodes);
}

}  // namespace vicinal
