#include <algorithm>
#include <cmath>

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
  return {find({"train_mask", "train"}),
          find({"val_mask", "valid_mask", "val", "valid", "validation"}),
          find({"test_mask", "test"})};
}

std::string part_complaint(std::string_view word) {
  return fmt::format("the split is {}; write train, valid or test", quote(word));
}

class SplitReader {
 public:
  SplitReader(Nodes& nodes, const ReadOptions& options)
      : nodes_(nodes), options_(options), split_(nodes.count.value_or(0), Part::none) {}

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
    if (splits_ > 1) {
      options_.text.observer.note(path, fmt::format("of its {} splits, --split-index {} is used",
                                                    splits_, options_.split_index));
    }
    return Tensor::of(split_);
  }

 private:
  Index count() const { return std::ssize(split_); }

  void add(const Path& path, Index node, Part part) {
    if (split_[node] != Part::none && split_[node] != part) {
      fail_in(path, fmt::format("node {} is in two parts of the split; keep it in one",
                                describe_node(nodes_, node)));
    }
    split_[node] = part;
  }

  void read_parts(const NpyFile& file) {
    if (file.holds_booleans() || columns_for_nodes(file, nodes_) != 1) {
      file.fail(
          "a mask does not say which part is which; use 0 for train, 1 for valid and 2 for test");
    }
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
    const std::array files{find_called(folder, {"train"}), find_called(folder, {"valid", "val"}),
                           find_called(folder, {"test"})};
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
    NodeTable rows(path, {"split"}, options_);
    rows.set_key(rows.key().value_or(0));
    rows.read({}, Cells::finite, "");
    rows.place(nodes_);
    for (Index node = 0; node < count(); ++node) {
      if (rows.has_row(node)) add(path, node, part);
    }
  }

  void read_table(const Path& path) {
    TableRole role{"split", {split_names.begin(), split_names.end()}};
    role.expect({options_.split_column});
    NodeTable rows(path, role, options_);
    const Table& table = rows.table();
    const auto named = options_.split_column.empty()
                           ? table.find(split_names)
                           : table.chosen(options_.split_column, "--split-column");
    if (!named && mask_columns(table)[0]) return read_masks(rows);
    rows.guess_key(named ? std::vector{*named} : std::vector<Index>());
    const std::vector<Index> columns = named ? std::vector{*named} : rows.other_columns();
    if (columns.size() != 1) {
      fail_in(path, "it is not clear which column holds the split; name it with --split-column");
    }
    rows.read(columns, Cells::words, "the split");
    const Tensor codes = rows.place(nodes_);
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
    const Tensor values = rows.place(nodes_);
    for (Index i = 0; i < values.size(); ++i) {
      const Index node = i / values.columns();
      const float value = values.data<float>()[i];
      if (value == 1) add(rows.table().path(), node, marked[i % values.columns()]);
      if (value != 0 && value != 1 && !std::isnan(value)) {
        rows.fail(node, "a mask is neither 0 nor 1; write one of those");
      }
    }
  }

  Nodes& nodes_;
  const ReadOptions& options_;
  std::vector<Part> split_;
  Index splits_ = 1;
};

}  // namespace

std::vector<Index> split_columns(const Table& table, const ReadOptions& options) {
  std::vector<std::optional<Index>> found{table.find(std::span(split_names).first(1))};
  const bool is_the_split = is_same_file(table.path(), options.split);
  if (is_the_split) {
    found.push_back(options.split_column.empty() ? table.find(split_names)
                                                 : table.find_chosen(options.split_column));
  }
  for (const auto mask : mask_columns(table)) {
    if (mask && (is_the_split || table.name(*mask).ends_with("_mask"))) found.push_back(mask);
  }
  std::vector<Index> columns;
  for (const auto column : found) {
    if (column) columns.push_back(*column);
  }
  return columns;
}

Tensor read_split(const Path& path, Nodes nodes, const Tensor& labels, const ReadOptions& options) {
  return checked_split(SplitReader(nodes, options).read(path), labels, path, nodes);
}

}  // namespace vicinal
