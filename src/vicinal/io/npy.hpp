// NumPy's .npy format.
#pragma once

#include "vicinal/io/file_part.hpp"
#include "vicinal/io/names.hpp"
#include "vicinal/io/observer.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {

/// An array of booleans, integers, floats or strings, in either byte order and either memory order.
/// Positions count its elements row by row.
class NpyFile {
 public:
  explicit NpyFile(const Path& path, const ReadObserver& observer = {});
  explicit NpyFile(MappedFile file);

  const Path& path() const { return file_.path(); }
  const Shape& shape() const { return shape_; }
  Index size() const { return size_; }
  bool holds_booleans() const { return kind_ == 'b'; }
  bool holds_strings() const { return kind_ == 'U' || kind_ == 'S'; }

  /// The array as a contiguous host tensor; mapped, not copied, where the file already is that.
  /// A value that an integer `dtype` cannot hold exactly is an error.
  Tensor read(DType dtype) const { return read(dtype, {0, size_}).reshape(shape_); }
  /// The same of some positions, as a vector.
  Tensor read(DType dtype, ItemRange positions) const;
  /// A copy in its own type.
  Tensor read_as_stored() const;

  double real(Index position) const;
  /// An error unless it is a whole number.
  Index whole(Index position) const;
  /// Strings in UTF-8, or whole numbers as text.
  StringList strings() const { return strings(0, size_, 1); }
  StringList strings(Index first, Index count, Index stride) const;

  [[noreturn]] void fail(std::string_view cause) const { file_.fail(cause); }

 private:
  void parse_header(std::string_view header);
  void parse_type(std::string_view type);
  const std::byte* element(Index position) const;
  std::uint64_t bits(Index position) const;
  template <class T>
  void convert(Index first, const Tensor& tensor) const;

  MappedFile file_;
  Shape shape_;
  Index size_ = 0;
  char kind_ = 0;  ///< NumPy's letter: b, i, u, f, S or U
  Index item_bytes_ = 0;
  bool swapped_ = false;
  bool fortran_order_ = false;
  Index data_offset_ = 0;
};

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Writes what precedes the elements, for callers that stream them.
void write_npy_header(OutputFile& file, DType dtype, const Shape& shape);

/// Writes a contiguous host tensor and commits the file.
void write_npy(OutputFile& file, const Tensor& tensor);
void write_npy(const Path& path, const Tensor& tensor);

}  // namespace vicinal
