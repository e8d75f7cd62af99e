#include "vicinal/io/table.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/io/csv.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

std::optional<bool> stated_header(const TextOptions& options, const std::string& role) {
  if (std::ranges::count(options.with_header, role) > 0) return true;
  if (std::ranges::count(options.without_header, role) > 0) return false;
  return std::nullopt;
}

/// Excel reads and writes a first line such as sep=;
std::optional<char> take_stated_delimiter(TextStream& stream) {
  const std::string_view text = stream.peek(0).text;
  if (lower_case(text.substr(0, 4)) != "sep=" || text.find_first_of("\r\n") != 5) return {};
  const char delimiter = text[4];
  if (std::string_view(",;|\t ").find(delimiter) == std::string_view::npos) return {};
  stream.skip(text.substr(5, 2) == "\r\n" ? 7 : 6);
  return delimiter;
}

bool shows_decimal(SampleRows rows, char mark) {
  const auto shows_it = [&](const std::string& cell) {
    const std::string number = amount_in(cell).value_or(Amount{cell}).number;
    return has_decimal(number, mark) && !is_grouped(number, mark);
  };
  return std::ranges::any_of(
      rows, [&](const SampleRow& row) { return std::ranges::any_of(row.cells, shows_it); });
}

}  // namespace

Table::Table(Path path, TableRole role, const TextOptions& options)
    : path_(std::move(path)),
      role_(std::move(role)),
      observer_(options.observer),
      dialect_{.comments = options.comments == false ? Comments::read : Comments::skipped,
               .decimal = options.decimal} {
  if (const auto format = typed_format_of(path_)) {
    open_typed(*format);
  } else {
    open_text(options);
  }
}

void Table::open_text(const TextOptions& options) {
  stream_ = std::make_unique<TextStream>(path_, observer_);
  const std::optional<char> stated = take_stated_delimiter(*stream_);
  const TextBlock head = read_head(*stream_);
  dialect_.delimiter = stated ? *stated : find_delimiter(head, dialect_, role_.least_columns == 1);
  sample_ = sample_of(head, dialect_);
  if (sample_.empty()) Row(path(), dialect_, head).next();  // which throws, if that is why

  const std::optional<bool> has_header = stated_header(options, role_.name);
  const Heading heading = find_heading(sample_, dialect_.delimiter, role_, has_header);
  if (heading.titles > 0) {
    if (role_.least_columns == 1 && !options.decimal) refuse_lone_decimals(heading);
    observer_.note(path(), fmt::format("what stands above line {} is taken for a title",
                                       sample_[heading.titles].line));
    body_begin_ = sample_[heading.titles - 1].end;
    sample_.erase(sample_.begin(), sample_.begin() + heading.titles);
  }
  if (heading.first == FirstRow::header) {
    take_header();
    if (heading.lacks_first_name) header_.insert(header_.begin(), "");
  }
  read_comments(sample_.empty() ? head.text : head.text.substr(0, sample_.front().begin));
  set_columns();
  if (!Table::has_header()) {
    if (heading.first == FirstRow::counting) ask_about_header();
    is_ambiguous_ = heading.first == FirstRow::words;
  }
  dialect_.has_decimal_commas = !options.decimal && shows_decimal(sample_, ',');
  dialect_.has_decimal_points = shows_decimal(sample_, '.');
  if (!options.comments && columns() > 1 && (sample_.empty() || holds_words(sample_, 0))) {
    dialect_.comments = Comments::ambiguous;
  }
}

/// Enough rows to judge by, however wide they are and however many comments come first.
TextBlock Table::read_head(TextStream& stream) {
  for (Index bytes = 1 << 16;; bytes *= 4) {
    const TextBlock head = stream.peek(bytes);
    Dialect lines = dialect_;
    lines.delimiter = ',';
    const Index rows = std::ssize(sample_of(head, lines));
    if (stream.is_all(head) || rows >= 30 || (rows >= 3 && bytes >= 1 << 22)) return head;
    if (bytes >= most_line_bytes) {
      if (rows > 0) return head;
      fail_in(path(), fmt::format("its first {} MiB hold no row; check that this is a table",
                                  most_line_bytes >> 20));
    }
  }
}

/// The last of them may be the header, as in SNAP's files and those of numpy.savetxt.
void Table::read_comments(std::string_view text) {
  Index end = 0;
  for (std::size_t at = 0; at < text.size() && comments_.size() < 1000;) {
    const std::size_t next = text.find_first_of("\r\n", at) + 1;
    const std::string_view line = trim(text.substr(at, next - 1 - at));
    if (line.starts_with('#') || line.starts_with('%')) {
      comments_.emplace_back(
          trim(line.substr(std::min(line.find_first_not_of("#%"), line.size()))));
      end = static_cast<Index>(next + (text.substr(next - 1, 2) == "\r\n" ? 1 : 0));
    }
    at = next;
  }
  if (has_header() || comments_.empty() || dialect_.comments == Comments::read) return;
  const std::string last = comments_.back() + "\n";
  for (const char delimiter : {dialect_.delimiter, Dialect::blanks, ','}) {
    for (const SampleRow& row : sample_of({last}, {.delimiter = delimiter})) {
      const auto known = std::ranges::count_if(row.cells, [&](auto& c) { return role_.knows(c); });
      if (known < role_.least_columns) continue;
      if (!sample_.empty() && row.size() != usual_size(sample_, true)) continue;
      header_ = row.cells;
      body_begin_ = std::max(body_begin_, end);
      return;
    }
  }
}

void Table::take_header() {
  header_ = sample_.front().cells;
  skip_first_row();
}

void Table::skip_first_row() {
  body_begin_ = sample_.front().end;
  sample_.erase(sample_.begin());
}

/// One word over rows such as 0,5 is the header of one column, or the title of two.
void Table::refuse_lone_decimals(const Heading& heading) const {
  const SampleRow& title = sample_[heading.titles - 1];
  const auto is_decimal = [](const SampleRow& row) {
    return row.size() == 2 && has_decimal(row.cells[0] + "," + row.cells[1], ',');
  };
  if (dialect_.delimiter == ',' && title.size() == 1 &&
      title.cell(0).find(' ') == std::string_view::npos &&
      std::ranges::all_of(sample().subspan(heading.titles), is_decimal)) {
    fail_in(
        path(),
        "its commas may divide columns or mark decimals; add --decimal point or --decimal comma");
  }
}

/// Columns at the end that are empty throughout do not count.
void Table::set_columns() {
  const Index size = has_header() ? std::ssize(header_) : usual_size(sample_, true);
  Index columns = std::ssize(header_);
  while (columns > 0 && header_[columns - 1].empty()) --columns;
  for (const SampleRow& row : sample_) {
    if (row.filled <= size) columns = std::max(columns, row.filled);
  }
  dialect_.columns = columns;
}

std::string_view Table::name(Index column) const {
  return column < std::ssize(header_) ? unguarded(header_[column]) : std::string_view();
}

std::string Table::describe(Index column) const {
  return name(column).empty() ? fmt::format("column {}", column + 1) : quote(name(column));
}

bool Table::holds_booleans(Index column) const {
  const auto is_answer = [&](const SampleRow& row) {
    const std::string word = lower_case(row.cell(column));
    return word == "true" || word == "false" || parse_answer(word);
  };
  const auto is_other = [&](const SampleRow& row) {
    return row.kind(column) == Kind::word && !is_answer(row);
  };
  const auto is_filled = [&](const SampleRow& row) { return !is_missing(row.cell(column)); };
  return meaning(column) == TypedColumn::Meaning::boolean ||
         (2 * std::ranges::count_if(sample_, is_answer) >
              std::ranges::count_if(sample_, is_filled) &&
          std::ranges::none_of(sample_, is_other));
}

std::optional<Index> Table::find(ColumnNames names) const {
  for (const std::string_view known : names) {
    const auto fits = [&](const std::string& cell) { return fits_name(cell, known); };
    const auto count = std::ranges::count_if(header_, fits);
    if (count == 1) return std::ranges::find_if(header_, fits) - header_.begin();
    if (count > 1 && !known.ends_with('*')) {
      fail_in(path(), fmt::format("{} columns are named '{}'; keep one", count, known));
    }
  }
  return std::nullopt;
}

std::optional<Index> Table::find_named(std::string_view name) const {
  if (name.empty()) return std::nullopt;
  if (std::ranges::count(header_, name, unguarded) == 1) {
    return std::ranges::find(header_, name, unguarded) - header_.begin();
  }
  const std::string lowered = lower_case(name);
  return find(std::array<std::string_view, 1>{lowered});
}

std::optional<Index> Table::find_chosen(std::string_view choice) const {
  if (const auto column = find_named(choice)) return column;
  const Index number = parse_integer(choice).value_or(0);
  return number >= 1 && number <= columns() ? std::optional(number - 1) : std::nullopt;
}

Index Table::chosen(std::string_view choice, std::string_view option) const {
  if (const auto column = find_chosen(choice)) return *column;
  std::string names;
  for (Index i = 0; i < std::min<Index>(std::ssize(header_), 12); ++i) {
    names += quote(header_[i]) + ", ";
  }
  fail_in(path(), fmt::format("it has no column {}; give {} {}{}a number from 1 to {}",
                              quote(choice), option, names, names.empty() ? "" : "or ", columns()));
}

void Table::take_first_row_as_header() {
  observer_.note(path(), fmt::format("line {} is taken for a header", sample_.front().line));
  take_header();
  is_ambiguous_ = false;
}

void Table::ask_about_header() const {
  fail_at(path(), sample_.front().line,
          fmt::format("this may be a header or a row; add --header {0} or --no-header {0}",
                      role_.name));
}

void Table::each_block(std::vector<Index> wanted, const std::function<Commit(Row&)>& parse,
                       FilePart part) {
  if (typed_) return each_batch(std::move(wanted), parse, part);
  stream_->skip(std::exchange(body_begin_, 0));
  each_block_of_rows(*stream_, dialect_, parse, part);
}

}  // namespace vicinal
