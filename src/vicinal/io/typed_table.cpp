#include "vicinal/io/typed_table.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/module.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/io/byte_stream.hpp"
#include "vicinal/io/parted_table.hpp"
#include "vicinal/io/table.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr Index first_batch_rows = 256;
constexpr Index cells_in_batch = 1 << 18;

/// What Arrow throws, as the file's fault.
auto by_arrow(const Path& path, const auto& call) try {
  return call();
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& error) {
  const std::string_view cause = error.what();
  fail_in(path, fmt::format("Arrow cannot read it ({}); save it again",
                            printable(cause.substr(0, cause.find('\n')))));
}

}  // namespace

std::optional<TypedFormat> typed_format_of(const Path& path) {
  const std::string head = head_of(path);
  if (head.starts_with("PAR1\x15") || extension_of(path) == ".parquet") return TypedFormat::parquet;
  if (head.starts_with({"ARROW1\0", 7})) return TypedFormat::arrow;
  if (head.starts_with("\xff\xff\xff\xff")) return TypedFormat::arrow_stream;
  return std::nullopt;
}

ArrowModule arrow_for(const Path& path) try {
  static const Module module("arrow", "install pyarrow as docs/install.md says, or use CSV");
  return module.entry<ArrowModule>();
} catch (const Error& error) {
  throw Error(fmt::format("{}: {}", path.string(), error.what()));
}

void Table::open_typed(TypedFormat format) {
  const ArrowModule arrow = arrow_for(path_);
  typed_ = by_arrow(path_, [&] {
    return is_parted_table(path_) ? open_parts(arrow, path_) : arrow.open(path_.c_str(), format);
  });
  header_ = typed_->names();
  dialect_.columns = std::ssize(header_);
  if (header_.empty()) return;
  std::vector<Index> all(header_.size());
  std::iota(all.begin(), all.end(), 0);
  const auto next = by_arrow(path_, [&] { return typed_->read(all, first_batch_rows, {}); });
  // A file that was written row by row has batches of one.
  for (Index rows = 0; rows < first_batch_rows;) {
    const auto batch = by_arrow(path_, next);
    if (!batch) break;
    meanings_.resize(all.size());
    std::ranges::transform(batch->columns, meanings_.begin(), &TypedColumn::meaning);
    rows += batch->rows;
    std::ranges::move(sample_of(Row(path_, dialect_, *batch)), std::back_inserter(sample_));
  }
  // The names of a frame that was made of an array.
  const auto is_its_number = [&](Index c) { return header_[c] == std::to_string(c); };
  if (std::ranges::all_of(all, is_its_number)) header_.clear();
}

void Table::each_batch(std::vector<Index> wanted, const std::function<Commit(Row&)>& parse,
                       FilePart part) {
  wanted.push_back(0);
  std::ranges::sort(wanted);
  wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());
  const Index batch_rows = std::max(cells_in_batch / std::ssize(wanted), first_batch_rows);
  const auto next = by_arrow(path_, [&] { return typed_->read(wanted, batch_rows, part); });
  const auto some_batches = [&] {
    std::vector<TypedBatch> batches;
    while (std::ssize(batches) < Index{4} * thread_count()) {
      auto batch = by_arrow(path_, next);
      if (!batch) break;
      batches.push_back(std::move(*batch));
    }
    return batches;
  };
  // One thread decodes the next batches while the others parse these.
  for (std::vector<TypedBatch> later, batches = some_batches(); !batches.empty();
       batches = std::exchange(later, {})) {
    std::vector<Commit> commits(batches.size());
    parallel_attempts(std::ssize(batches) + 1, 1, [&](Index task, Index /*end*/) {
      if (task == 0) {
        later = some_batches();
        return;
      }
      Row row(path_, dialect_, batches[task - 1]);
      commits[task - 1] = parse(row);
    });
    const Index done = batches.back().first_row + batches.back().rows;
    const double of_file =
        static_cast<double>(done) / static_cast<double>(std::max(typed_->rows(), done));
    fraction_done_ = later.empty() ? 1 : part.done_at(of_file);
    for (const Commit& commit : commits) commit();
    observer_.progress(path_, fraction_done_);
  }
}

}  // namespace vicinal
