#include <algorithm>
#include <numeric>

#include <arrow/array/builder_primitive.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <nlohmann/json.hpp>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include "vicinal/arrow/columns.hpp"
#include "vicinal/arrow/module.hpp"
#include "vicinal/arrow/status.hpp"

namespace vicinal::arrow_module {
namespace {

/// pandas keeps an index of evenly spaced numbers in the metadata alone.
struct RangeIndex {
  std::string name;
  Index start;
  Index step;

  /// `rows` is 0 where it is not known.
  static std::optional<RangeIndex> of(const arrow::Schema& schema, Index rows) {
    if (!schema.metadata() || !schema.metadata()->Contains("pandas")) return std::nullopt;
    const auto all = nlohmann::json::parse(checked(schema.metadata()->Get("pandas")));
    const nlohmann::json index = all.value("/index_columns/0"_json_pointer, nlohmann::json());
    if (!index.is_object()) return std::nullopt;
    RangeIndex found{index.at("name").is_string() ? index["name"] : "", index.at("start"),
                     index.at("step")};
    // Each part of a table repeats the range of the whole.
    if (rows > 0 &&
        (index.at("stop").get<Index>() - found.start - rows * found.step) * found.step > 0) {
      return std::nullopt;
    }
    const bool counts_rows = found.name.empty() && found.start == 0 && found.step == 1;
    if (counts_rows || schema.GetFieldIndex(found.name) >= 0) return std::nullopt;
    return found;
  }

  std::shared_ptr<arrow::Array> values(Index first, Index count) const {
    arrow::Int64Builder builder;
    for (Index row = first; row < first + count; ++row) check(builder.Append(start + step * row));
    return checked(builder.Finish());
  }
};

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const auto& child : field.children) add_leaves(child, leaves);
}

class Source final : public TypedSource {
 public:
  Source(const char* path, TypedFormat format) : path_(path), format_(format) {
    if (format != TypedFormat::parquet) {
      schema_ = batches_of_arrow({}, {}).reader->schema();
    } else {
      parquet::ReaderProperties streaming;
      streaming.enable_buffered_stream();
      streaming.set_page_checksum_verification(true);
      parquet::arrow::FileReaderBuilder builder;
      check(builder.OpenFile(path, false, streaming));
      parquet::ArrowReaderProperties properties;
      properties.set_pre_buffer(false);
      parquet_ = checked(builder.properties(properties)->Build());
      check(parquet_->GetSchema(&schema_));
    }
    // An index comes first, as in the CSV that pandas writes, where it has no name either.
    for (int field = 0; field < schema_->num_fields(); ++field) {
      const bool is_index = schema_->field(field)->name() == "__index_level_0__";
      fields_.insert(is_index ? fields_.begin() : fields_.end(), field);
    }
    if (const auto range = RangeIndex::of(*schema_, rows())) {
      range_ = *range;
      fields_.insert(fields_.begin(), -1);
    }
  }

  /// Arrow's allocator would keep what decoding took.
  ~Source() override { arrow::default_memory_pool()->ReleaseUnused(); }

  std::vector<std::string> names() const override {
    std::vector<std::string> names;
    for (const int field : fields_) {
      const std::string name = field < 0 ? range_.name : schema_->field(field)->name();
      names.push_back(name == "__index_level_0__" ? "" : name);
    }
    return names;
  }

  Index rows() const override {
    return parquet_ ? parquet_->parquet_reader()->metadata()->num_rows() : 0;
  }

  Reader read(const std::vector<Index>& columns, Index batch_rows, FilePart part) override {
    std::vector<int> wanted;
    for (const Index column : columns) {
      if (fields_.at(column) >= 0) wanted.push_back(fields_[column]);
    }
    if (wanted.empty()) wanted.push_back(0);  // to count the rows by
    std::ranges::sort(wanted);
    const Batches batches =
        parquet_ ? batches_of_parquet(wanted, batch_rows, part) : batches_of_arrow(wanted, part);
    return [=, this, done = batches.first_row,
            rest = std::shared_ptr<arrow::RecordBatch>()]() mutable -> std::optional<TypedBatch> {
      while (!rest || rest->num_rows() == 0) {
        rest = done < batches.own.end ? checked(batches.reader->Next()) : nullptr;
        if (!rest) return std::nullopt;
        // Unlike Parquet's, these arrays are the file's own bytes.
        if (!parquet_) check(rest->ValidateFull());
        const Index skipped = std::clamp<Index>(batches.own.first - done, 0, rest->num_rows());
        done += skipped;
        rest = rest->Slice(skipped, batches.own.end - done);
      }
      const auto held = std::make_shared<arrow::ArrayVector>();
      TypedBatch batch{done, std::min(rest->num_rows(), batch_rows),
                       std::vector<TypedColumn>(fields_.size()), held};
      for (const Index column : columns) {
        const auto place = std::ranges::find(wanted, fields_[column]) - wanted.begin();
        batch.columns[column] =
            typed(fields_[column] < 0 ? range_.values(done, batch.rows)
                                      : rest->column(static_cast<int>(place))->Slice(0, batch.rows),
                  *held);
      }
      rest = rest->Slice(batch.rows);
      done += batch.rows;
      return batch;
    };
  }

 private:
  struct Batches {
    std::shared_ptr<arrow::RecordBatchReader> reader;
    Index first_row = 0;
    ItemRange own = {0, std::numeric_limits<Index>::max()};  ///< the rows that are wanted of them
  };

  Batches batches_of_parquet(const std::vector<int>& fields, Index batch_rows,
                             FilePart part) const {
    std::vector<int> leaves;
    for (const int field : fields) add_leaves(parquet_->manifest().schema_fields.at(field), leaves);
    Batches batches{.own = part.of(rows())};
    std::vector<int> groups;
    Index end = 0;
    for (int group = 0; group < parquet_->num_row_groups() && end < batches.own.end; ++group) {
      end += parquet_->parquet_reader()->metadata()->RowGroup(group)->num_rows();
      if (end > batches.own.first) {
        groups.push_back(group);
      } else {
        batches.first_row = end;
      }
    }
    parquet_->set_batch_size(batch_rows);
    batches.reader = checked(parquet_->GetRecordBatchReader(groups, leaves));
    return batches;
  }

  /// A stream has no index to its batches, so the first part is all of it.
  Batches batches_of_arrow(const std::vector<int>& fields, FilePart part) const {
    const auto file = checked(arrow::io::ReadableFile::Open(path_));
    const arrow::ipc::IpcReadOptions options{.included_fields = fields, .use_threads = false};
    if (format_ == TypedFormat::arrow_stream) {
      const auto stream = checked(arrow::ipc::RecordBatchStreamReader::Open(file, options));
      if (part.number == 0) return {stream};
      return {checked(arrow::RecordBatchReader::Make({}, stream->schema()))};
    }
    const auto reader = checked(arrow::ipc::RecordBatchFileReader::Open(file, options));
    const ItemRange own = part.of(reader->num_record_batches());
    Index first_row = 0;
    for (int batch = 0; batch < own.first; ++batch) {
      first_row += checked(reader->ReadRecordBatch(batch))->num_rows();
    }
    const auto next = [reader, own, done = static_cast<int>(own.first)]() mutable {
      return done < own.end ? reader->ReadRecordBatch(done++)
                            : std::shared_ptr<arrow::RecordBatch>();
    };
    return {checked(arrow::RecordBatchReader::MakeFromIterator(
                arrow::MakeFunctionIterator(std::function(next)), reader->schema())),
            first_row};
  }

  std::string path_;
  TypedFormat format_;
  std::unique_ptr<parquet::arrow::FileReader> parquet_;
  std::shared_ptr<arrow::Schema> schema_;
  RangeIndex range_ = {};
  std::vector<int> fields_;  ///< each column's; -1 for the range
};

}  // namespace

std::unique_ptr<TypedSource> open(const char* path, TypedFormat format) {
  return std::make_unique<Source>(path, format);
}

}  // namespace vicinal::arrow_module

extern "C" const vicinal::ArrowModule vicinal_open{vicinal::arrow_module::open,
                                                   vicinal::arrow_module::write};
