#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "vicinal/graph/formats/files.hpp"

namespace vicinal::cli {

/// Refuses, before any work, an output that is in a bad place, or by which something would be lost.
class Outputs {
 public:
  /// The inputs are a data set's files.
  Outputs(const Path& dataset, const ReadOptions& options, bool overwrites);
  Outputs(std::vector<Path> inputs, bool overwrites)
      : inputs_(std::move(inputs)), overwrites_(overwrites) {}
  explicit Outputs(bool overwrites) : overwrites_(overwrites) {}

  void check_file(const Path& out) const;
  /// For --out, with the names that may go beside it.
  void check_table(const Path& out, std::initializer_list<std::string_view> extensions) const;
  /// Under --overwrite it may hold a data set, and nothing else.
  void check_folder(const Path& out) const;

 private:
  void refuse_input(const Path& out) const;

  std::vector<Path> inputs_;
  bool overwrites_ = false;
};

/// Writes an array with a row for each node, and their names beside it if they have any.
void write_rows(const Path& path, const Tensor& rows, const Nodes& nodes);

}  // namespace vicinal::cli
