#include <cmath>

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>

#include "vicinal/arrow/module.hpp"
#include "vicinal/arrow/status.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal::arrow_module {
namespace {

constexpr Index batch_cells = 1 << 22;

/// The sink's own error is kept, to be thrown again outside Arrow.
class SinkStream final : public arrow::io::OutputStream {
 public:
  explicit SinkStream(std::function<void(std::string_view)> sink) : sink_(std::move(sink)) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, std::int64_t bytes) override {
    written_ += bytes;
    const std::string_view all(static_cast<const char*>(data), bytes);
    if (!error) error = attempt([&] { sink_(all); });
    return arrow::Status::OK();
  }
  arrow::Result<std::int64_t> Tell() const override { return written_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  std::exception_ptr error;

 private:
  std::function<void(std::string_view)> sink_;
  Index written_ = 0;
};

std::shared_ptr<arrow::Array> array_of(const OutputColumn& column, Index first, Index end) {
  const auto built = [&](auto&& builder, const auto& append) {
    for (Index row = first; row < end; ++row) check(append(builder, row));
    return checked(builder.Finish());
  };
  if (const auto* whole = std::get_if<OutputColumn::Whole>(&column.cell)) {
    return built(arrow::Int64Builder(), [&](auto& to, Index row) {
      const auto value = (*whole)(row);
      return value ? to.Append(*value) : to.AppendNull();
    });
  }
  if (const auto* real = std::get_if<OutputColumn::Real>(&column.cell)) {
    return built(arrow::FloatBuilder(), [&](auto& to, Index row) {
      const float value = (*real)(row);
      return std::isnan(value) ? to.AppendNull() : to.Append(value);
    });
  }
  if (const auto* text = std::get_if<OutputColumn::Text>(&column.cell)) {
    return built(arrow::LargeStringBuilder(), [&](auto& to, Index row) {
      const std::string value = (*text)(row);
      return value.empty() ? to.AppendNull() : to.Append(value);
    });
  }
  const auto items = std::make_shared<arrow::FloatBuilder>();
  return built(arrow::LargeListBuilder(arrow::default_memory_pool(), items),
               [&](auto& to, Index row) {
                 const auto values = std::get<OutputColumn::Vector>(column.cell)(row);
                 check(to.Append(!values.empty()));
                 return items->AppendValues(values.data(), std::ssize(values));
               });
}

std::shared_ptr<arrow::RecordBatch> batch_of(const std::vector<OutputColumn>& columns, Index first,
                                             Index end) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const OutputColumn& column : columns) {
    fields.push_back(
        arrow::field(column.name, arrays.emplace_back(array_of(column, first, end))->type()));
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), end - first, arrays);
}

}  // namespace

void write(TypedFormat format, Index rows, const std::vector<OutputColumn>& columns,
           const std::function<void(std::string_view)>& sink) {
  const auto stream = std::make_shared<SinkStream>(sink);
  const auto schema = batch_of(columns, 0, 0)->schema();
  const auto write_all = [&](const auto& writer) {
    const Index step = ceil_div(batch_cells, std::ssize(columns));
    for (Index first = 0; first < rows && !stream->error; first += step) {
      check(writer->WriteRecordBatch(*batch_of(columns, first, std::min(first + step, rows))));
    }
    check(writer->Close());
  };
  if (format == TypedFormat::parquet) {
    const auto packed =
        parquet::WriterProperties::Builder().compression(arrow::Compression::SNAPPY)->build();
    write_all(checked(
        parquet::arrow::FileWriter::Open(*schema, arrow::default_memory_pool(), stream, packed)));
  } else {
    write_all(checked(arrow::ipc::MakeFileWriter(stream, schema)));
  }
  if (stream->error) std::rethrow_exception(stream->error);
}

}  // namespace vicinal::arrow_module
