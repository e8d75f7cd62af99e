#include "vicinal/io/file_kind.hpp"

#include "vicinal/io/foreign_formats.hpp"
#include "vicinal/io/matrix_market.hpp"
#include "vicinal/io/npz.hpp"
#include "vicinal/io/typed_table.hpp"

namespace vicinal {

FileKind kind_of_file(const Path& path, Foreign foreign) {
  const std::string head = head_of(path);
  if (head.starts_with(npy_magic)) return FileKind::npy;
  if (typed_format_of(path)) return FileKind::table;
  if (foreign == Foreign::refused) refuse_foreign_format(path);
  if (head.starts_with(zip_magic)) return FileKind::npz;
  return is_matrix_market(path) ? FileKind::matrix_market : FileKind::table;
}

}  // namespace vicinal
