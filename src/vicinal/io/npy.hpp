// NumPy's .npy format.
#pragma once

#include "vicinal/io/mapped_file.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {

/// An array of booleans, integers or floats, in either byte order and either memory order.
class NpyFile {
 public:
  explicit NpyFile(Path path);

  const Shape& shape() const { return shape_; }
  bool holds_booleans() const { return kind_ == 'b'; }

  /// The array as a contiguous host tensor; mapped, not copied, where the file already is that.
  /// A value that an integer `dtype` cannot hold exactly is an error.
  Tensor read(DType dtype) const;

  [[noreturn]] void fail(std::string_view cause) const { file_.fail(cause); }

 private:
  void parse_header(std::string_view header);
  double element(Index position) const;
  Index stored_position(Index position) const;
  template <class T>
  void convert(const Tensor& tensor) const;

  MappedFile file_;
  Shape shape_;
  char kind_ = 0;  ///< NumPy's letter: b, i, u or f
  Index item_bytes_ = 0;
  bool swapped_ = false;
  bool fortran_order_ = false;
  Index data_offset_ = 0;
};

/// Writes what precedes the elements, for callers that stream them.
void write_npy_header(OutputFile& file, DType dtype, const Shape& shape);

/// Writes a contiguous host tensor and commits the file.
void write_npy(OutputFile& file, const Tensor& tensor);
void write_npy(const Path& path, const Tensor& tensor);

}  // namespace vicinal
