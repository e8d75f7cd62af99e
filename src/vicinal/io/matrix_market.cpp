#include "vicinal/io/matrix_market.hpp"

#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/io/entry_pool.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

enum class Symmetry : std::uint8_t { general, symmetric, skew };

struct Banner {
  bool array = false;
  bool pattern = false;
  Symmetry symmetry = Symmetry::general;
};

/// Its first words, from the line among the leading comments that has them.
std::optional<SampleRow> find_banner(TextStream& stream) {
  for (SampleRow& row : sample_of(stream.peek(0), {.comments = Comments::read})) {
    for (std::string& cell : row.cells) cell = lower_case(cell);
    if (row.cell(0) == "%%matrixmarket" || row.cell(0) == "%matrixmarket") return row;
    if (row.kind(0) != Kind::word) break;
  }
  return std::nullopt;
}

Banner read_banner(TextStream& stream) {
  const std::optional<SampleRow> row = find_banner(stream);
  if (!row || row->cell(1) != "matrix") {
    fail_in(stream.path(), "it does not start with '%%MatrixMarket matrix'; restore that line");
  }
  const auto reject = [&](const char* what, Index word, const char* wanted) {
    fail_at(stream.path(), row->line,
            fmt::format("{} is {}; write {}", what, quote(row->cell(word)), wanted));
  };
  const std::string_view field = row->cell(3);
  const std::string_view symmetry = row->cell(4);
  Banner banner{.array = row->cell(2) == "array", .pattern = field == "pattern"};
  if (!banner.array && row->cell(2) != "coordinate") reject("the layout", 2, "coordinate or array");
  const bool numbers = field == "real" || field == "double" || field.ends_with("integer");
  if (!numbers && (!banner.pattern || banner.array)) {
    reject("the type of the entries", 3, "real or integer");
  }
  if (symmetry == "symmetric" || symmetry == "hermitian") {
    banner.symmetry = Symmetry::symmetric;
  } else if (symmetry == "skew-symmetric" && numbers) {
    banner.symmetry = Symmetry::skew;
  } else if (symmetry != "general") {
    reject("the symmetry", 4, "general or symmetric");
  }
  stream.skip(row->end);
  return banner;
}

void require_fields(const Row& row, Index fields) {
  if (row.size() == fields) return;
  row.fail(fmt::format("it has {} numbers between blanks, and needs {}; correct the line",
                       row.size(), fields));
}

/// Network Repository's files give the entries, rows and columns in a comment, and no size line.
/// This is that line, in the order of the standard; or empty.
std::string sizes_in_comment(const Path& path) {
  TextStream stream(path);
  read_banner(stream);
  for (SampleRow row : sample_of(stream.peek(0), {.comments = Comments::read})) {
    if (!row.cell(0).starts_with('%')) break;
    row.cells.front().erase(0, row.cell(0).find_first_not_of('%'));
    std::erase(row.cells, "");
    const auto is_count = [](const std::string& cell) { return kind_of(cell) == Kind::digits; };
    if (row.size() == 3 && std::ranges::all_of(row.cells, is_count)) {
      return fmt::format("{} {} {}\n", row.cell(1), row.cell(2), row.cell(0));
    }
  }
  return {};
}

class MarketReader {
 public:
  MarketReader(const Path& path, const TextOptions& options, bool may_be_infinite, FilePart part)
      : stream_(path, options.observer),
        banner_(read_banner(stream_)),
        dialect_{.decimal = options.decimal},
        may_be_infinite_(may_be_infinite),
        part_(part) {}

  /// `sizes` stands in for the file's own size line.
  Entries read(std::string_view sizes = {}) && {
    if (Row row(stream_.path(), dialect_, {sizes}); row.next()) {
      read_sizes(row);
    } else if (!take_row(stream_, dialect_, [&](const Row& line) { read_sizes(line); })) {
      fail_in(stream_.path(), "it ends before its sizes; write it again");
    }
    each_block_of_rows(stream_, dialect_, [&](Row& row) {
      return banner_.array ? read_array(row) : read_coordinates(row);
    });
    if (found_ != declared_) {
      fail_in(stream_.path(),
              fmt::format("it declares {} entries but holds {}; copy it again, or correct the "
                          "size line",
                          declared_, found_));
    }
    return std::move(matrix_);
  }

 private:
  void read_sizes(const Row& row) {
    require_fields(row, banner_.array ? 2 : 3);
    matrix_.rows = row.integer(0, "the row count", 0, most_nodes);
    matrix_.columns = row.integer(1, "the column count", 0, most_nodes);
    const bool is_general = banner_.symmetry == Symmetry::general;
    if (!is_general && matrix_.rows != matrix_.columns) {
      row.fail("a symmetric matrix must be square; correct the sizes or write general");
    }
    const Index side = matrix_.rows - top_of(0);
    declared_ = !banner_.array ? row.integer(2, "the entry count", 0, Index{1} << 62)
                : is_general   ? matrix_.rows * matrix_.columns
                               : side * (side + 1) / 2;
    const Index room = stream_.most_bytes() / (banner_.array ? 2 : 4);
    if (declared_ > room) {
      row.fail(
          fmt::format("it declares {} entries, but the file has room for {} at most; copy it "
                      "again, or correct the size line",
                      declared_, room));
    }
    require_host_bytes(8 * (matrix_.rows + (banner_.array ? 0 : declared_ / part_.count)));
    row_ = top_of(0);
  }

  Commit read_coordinates(Row& row) {
    EntryBuffer entries = buffer_for(count_lines(row.rest()));
    Index count = 0;
    for (; row.next(); ++count) {
      require_fields(row, banner_.pattern ? 2 : 3);
      const Index i = row.integer(0, "the row", 1, matrix_.rows) - 1;
      const Index j = row.integer(1, "the column", 1, matrix_.columns) - 1;
      add(entries, i, j, banner_.pattern ? 1 : row.real(2, "the value", may_be_infinite_));
    }
    return [this, count, block = entries.block()] {
      found_ += count;
      keep(block);
    };
  }

  /// An array goes column by column, and of a symmetric one holds only the lower triangle.
  Index top_of(Index column) const {
    if (banner_.symmetry == Symmetry::general) return 0;
    return banner_.symmetry == Symmetry::skew ? column + 1 : column;
  }

  Commit read_array(Row& row) {
    std::vector<float> values;
    while (row.next()) {
      require_fields(row, 1);
      values.push_back(row.real(0, "the value", may_be_infinite_));
    }
    return [this, values = std::move(values)] {
      EntryBuffer entries = buffer_for(std::ssize(values) - std::ranges::count(values, 0.0F));
      for (const float value : values) {
        if (found_++ >= declared_) continue;
        if (value != 0) add(entries, row_, column_, value);
        if (++row_ == matrix_.rows) row_ = top_of(++column_);
      }
      keep(entries.block());
    };
  }

  void keep(const EntryBlock& block) {
    const double done = stream_.fraction_done();
    if (part_.number_at(done) == part_.number) matrix_.add(block, part_.done_at(done));
  }

  EntryBuffer buffer_for(Index entries) {
    return pool_.buffer(banner_.symmetry == Symmetry::general ? entries : 2 * entries,
                        !banner_.pattern);
  }

  void add(EntryBuffer& entries, Index row, Index column, float value) const {
    const auto push = [&](Index i, Index j, float entry) {
      entries.add(static_cast<NodeId>(i), static_cast<NodeId>(j), entry);
    };
    push(row, column, value);
    if (banner_.symmetry != Symmetry::general && row != column) {
      push(column, row, banner_.symmetry == Symmetry::skew ? -value : value);
    }
  }

  TextStream stream_;
  Banner banner_;
  Dialect dialect_;
  bool may_be_infinite_;
  FilePart part_;
  EntryPool pool_;
  Entries matrix_;
  Index declared_ = 0;
  Index found_ = 0;
  Index row_ = 0;  ///< of an array's next value
  Index column_ = 0;
};

}  // namespace

bool is_matrix_market(const Path& path) {
  TextStream stream(path);
  return find_banner(stream) || extension_of(path) == ".mtx";
}

Entries read_matrix_market(const Path& path, const TextOptions& options, bool may_be_infinite,
                           FilePart part) {
  try {
    return MarketReader(path, options, may_be_infinite, part).read();
  } catch (const InputError&) {
    const std::string sizes = sizes_in_comment(path);
    if (sizes.empty()) throw;
    return MarketReader(path, options, may_be_infinite, part).read(sizes);
  }
}

}  // namespace vicinal
