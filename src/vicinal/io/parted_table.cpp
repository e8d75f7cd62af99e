#include "vicinal/io/parted_table.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/output_folder.hpp"

namespace vicinal {
namespace {

struct TablePart {
  Path path;
  std::map<std::string, std::string> keys;  ///< of its folders
};

/// Folders' names escape bytes as URLs do.
std::string key_value(std::string_view text) {
  if (text == "__HIVE_DEFAULT_PARTITION__") return "";
  std::string value;
  for (const char* at = text.begin(); at < text.end();) {
    unsigned char byte = 0;
    const bool is_escaped = *at == '%' && at + 3 <= text.end() &&
                            std::from_chars(at + 1, at + 3, byte, 16).ptr == at + 3;
    value += is_escaped ? static_cast<char>(byte) : *at;
    at += is_escaped ? 3 : 1;
  }
  return value;
}

void find_parts(const TablePart& folder, std::vector<TablePart>& parts) {
  std::vector<Path> paths = files_in(folder.path);
  // part.2 comes before part.10.
  std::ranges::sort(paths, {},
                    [](const Path& path) { return std::pair(path.native().size(), path); });
  for (const Path& path : paths) {
    const std::string name = path.filename().string();
    const std::size_t mark = name.find('=');
    if (name.starts_with('.') || (name.starts_with('_') && mark == std::string::npos)) continue;
    TablePart part{path, folder.keys};
    if (!std::filesystem::is_directory(path)) {
      parts.push_back(std::move(part));
      continue;
    }
    if (mark != std::string::npos) {
      part.keys[name.substr(0, mark)] = key_value(name.substr(mark + 1));
    }
    find_parts(part, parts);
  }
}

/// The same text in every row.
struct RepeatedText {
  std::string text;
  std::vector<Index> starts{0};

  RepeatedText(const std::string& cell, Index rows) {
    for (Index row = 0; row < rows; ++row) starts.push_back(std::ssize(text += cell));
  }
};

class PartedSource final : public TypedSource {
 public:
  PartedSource(const ArrowModule& arrow, const Path& folder) : arrow_(arrow) {
    if (is_there(folder / "_delta_log")) {
      throw std::runtime_error("it is a Delta table, whose parts may be outdated");
    }
    find_parts({folder, {}}, parts_);
    if (parts_.empty()) throw std::runtime_error("the folder holds no parts");
    for (const TablePart& part : parts_) {
      const auto source = open(part);
      std::vector<std::string> own = source->names();
      for (const auto& [key, value] : part.keys) {
        if (std::ranges::count(own, key) == 0) own.push_back(key);
      }
      if (names_.empty()) names_ = own;
      if (!std::ranges::is_permutation(own, names_)) {
        throw std::runtime_error(fmt::format("{} has other columns than {}",
                                             part.path.filename().string(),
                                             parts_.front().path.filename().string()));
      }
      starts_.push_back(starts_.back() + source->rows());
    }
  }

  std::vector<std::string> names() const override { return names_; }
  Index rows() const override { return starts_.back(); }

  Reader read(const std::vector<Index>& columns, Index batch_rows, FilePart own) override {
    const ItemRange files = own.of(std::ssize(parts_));
    return [=, this, part = parts_.begin() + files.first, done = starts_[files.first],
            next = Reader()]() mutable -> std::optional<TypedBatch> {
      for (; part != parts_.begin() + files.end; ++part, next = nullptr) {
        if (!next) next = read_part(*part, columns, batch_rows);
        std::optional<TypedBatch> batch = next();
        if (!batch) continue;
        batch->first_row = std::exchange(done, done + batch->rows);
        return batch;
      }
      return std::nullopt;
    };
  }

 private:
  std::shared_ptr<TypedSource> open(const TablePart& part) const {
    return arrow_.open(part.path.c_str(), TypedFormat::parquet);
  }

  /// With its columns in the places of the whole table's.
  Reader read_part(const TablePart& part, const std::vector<Index>& columns,
                   Index batch_rows) const {
    const auto source = open(part);
    const std::vector<std::string> own = source->names();
    std::vector<Index> places(names_.size(), -1);
    std::vector<Index> wanted;
    for (const Index column : columns) {
      const auto found = std::ranges::find(own, names_[column]);
      if (found != own.end()) wanted.push_back(places[column] = found - own.begin());
    }
    std::ranges::sort(wanted);
    return [=, this, &part, source = source,
            next = source->read(wanted, batch_rows, {})]() -> std::optional<TypedBatch> {
      const std::optional<TypedBatch> given = next();
      if (!given) return std::nullopt;
      const auto held = std::make_shared<std::vector<std::shared_ptr<const void>>>(1, given->owner);
      TypedBatch batch{0, given->rows, std::vector<TypedColumn>(names_.size()), held};
      for (const Index column : columns) {
        if (places[column] >= 0) {
          batch.columns[column] = given->columns[places[column]];
          continue;
        }
        const auto key = std::make_shared<RepeatedText>(part.keys.at(names_[column]), batch.rows);
        held->push_back(key);
        batch.columns[column] = {.type = TypedColumn::Type::text,
                                 .wholes = key->starts.data(),
                                 .text = key->text.data()};
      }
      return batch;
    };
  }

  ArrowModule arrow_;
  std::vector<TablePart> parts_;
  std::vector<std::string> names_;
  std::vector<Index> starts_{0};  ///< each part's first row, and then the end
};

}  // namespace

void require_row_order(const Path& path, std::string_view way_out) {
  const auto is_key = [](const Path& part) {
    return part.filename().string().find('=') != std::string::npos;
  };
  if (!is_parted_table(path) || std::ranges::none_of(files_in(path), is_key)) return;
  fail_in(path, fmt::format("its rows are partitioned, and so have lost their order; {}", way_out));
}

std::unique_ptr<TypedSource> open_parts(const ArrowModule& arrow, const Path& folder) {
  return std::make_unique<PartedSource>(arrow, folder);
}

}  // namespace vicinal
