// Parquet and Arrow files, whose columns have types. Arrow's own library reads and writes them, in
// the module that src/vicinal/arrow holds.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "vicinal/io/file_part.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

enum class TypedFormat : std::uint8_t { parquet, arrow, arrow_stream };

/// Some rows of one column.
struct TypedColumn {
  enum class Type : std::uint8_t { none, whole, real, time, text, vector };
  /// What the file's own type says beyond that. A code is a number that names a category.
  enum class Meaning : std::uint8_t { plain, time, boolean, code };

  Type type = Type::none;
  const std::uint8_t* valid = nullptr;  ///< a bit for each row; null if none is missing
  Index first_bit = 0;
  /// The whole numbers; microseconds since 1970; or where each text or vector starts.
  const Index* wholes = nullptr;
  const double* reals = nullptr;
  const char* text = nullptr;
  const float* items = nullptr;
  Meaning meaning = Meaning::plain;

  bool has(Index row) const {
    const Index bit = first_bit + row;
    return type != Type::none && (valid == nullptr || (valid[bit / 8] >> bit % 8 & 1) != 0);
  }
};

struct TypedBatch {
  Index first_row = 0;
  Index rows = 0;
  std::vector<TypedColumn> columns = {};  ///< those that were not asked for have no type
  std::shared_ptr<const void> owner = {};
};

class TypedSource {
 public:
  /// Gives the next rows, or nothing at the end.
  using Reader = std::function<std::optional<TypedBatch>()>;

  TypedSource() = default;
  TypedSource(const TypedSource&) = delete;
  TypedSource& operator=(const TypedSource&) = delete;
  virtual ~TypedSource() = default;

  virtual std::vector<std::string> names() const = 0;
  /// 0 where the format does not say.
  virtual Index rows() const = 0;
  /// The reader must not outlive this. `columns` rise. Of an Arrow file a part is whole batches,
  /// and of a folder whole files.
  virtual Reader read(const std::vector<Index>& columns, Index batch_rows, FilePart part) = 0;
};

/// A column to write, as a function of the row.
struct OutputColumn {
  // None, NaN and an empty text or vector are gaps.
  using Whole = std::function<std::optional<Index>(Index)>;
  using Real = std::function<float(Index)>;
  using Text = std::function<std::string(Index)>;
  using Vector = std::function<std::span<const float>(Index)>;

  std::string name;
  std::variant<Whole, Real, Text, Vector> cell;
  std::optional<int> decimals = {};  ///< of a real in text; by default as many as it takes
};

/// What the module exports. Its functions throw a std::runtime_error with Arrow's message.
struct ArrowModule {
  std::unique_ptr<TypedSource> (*open)(const char* path, TypedFormat format);
  void (*write)(TypedFormat format, Index rows, const std::vector<OutputColumn>& columns,
                const std::function<void(std::string_view)>& sink);
};

/// By its content.
std::optional<TypedFormat> typed_format_of(const Path& path);

/// Throws an Error that names the file if the module cannot be loaded.
ArrowModule arrow_for(const Path& path);

}  // namespace vicinal
