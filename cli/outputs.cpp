#include "cli/outputs.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/graph/formats/write_nodes.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/output_folder.hpp"

namespace vicinal::cli {

Outputs::Outputs(const Path& dataset, const ReadOptions& options, bool overwrites)
    : inputs_(find_files(dataset, options).paths()), overwrites_(overwrites) {
  inputs_.push_back(dataset);
}

/// An input itself, or a file that an input's folder would take for one of its own.
void Outputs::refuse_input(const Path& out) const {
  const Path folder = std::filesystem::absolute(out).parent_path();
  for (const Path& input : inputs_) {
    if (is_same_file(out, input) || (is_dataset_file(out) && is_same_file(folder, input))) {
      fail_in(out, "this belongs to the input; choose another name");
    }
  }
}

void Outputs::check_file(const Path& out) const {
  refuse_input(out);
  const OutputFile trial(out);
  if (!overwrites_) require_free(out);
}

void Outputs::check_table(const Path& out,
                          std::initializer_list<std::string_view> extensions) const {
  if (std::ranges::find(extensions, extension_of(out)) == extensions.end()) {
    fail_in(out, fmt::format("--out must end in {}", fmt::join(extensions, " or ")));
  }
  check_file(out);
  if (extension_of(out) == ".npy") check_file(names_beside(out));
}

void Outputs::check_folder(const Path& out) const {
  refuse_input(out);
  const OutputFolder trial(out);
  if (!is_folder(out)) return;
  const std::vector<Path> files = files_in(out);
  const auto other = std::ranges::find_if(
      files, [](const Path& file) { return !is_written_for_dataset(file) || is_folder(file); });
  if (other != files.end()) {
    fail_in(out, fmt::format("it already exists and holds {}, which is no part of a data set; "
                             "choose a new or empty folder",
                             other->filename().string()));
  }
  for (const Path& file : files) refuse_input(file);
  if (!overwrites_ && !files.empty()) require_free(out);
}

void write_rows(const Path& path, const Tensor& rows, const Nodes& nodes) {
  OutputFile file(path);
  write_npy_header(file, rows.dtype(), rows.shape());
  file.write(rows);
  file.finish();
  if (nodes.names) {
    write_names(names_beside(path), nodes);
  } else {
    std::filesystem::remove(names_beside(path));
  }
  file.commit();
}

}  // namespace vicinal::cli
