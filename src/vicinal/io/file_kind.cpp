#include "vicinal/io/file_kind.hpp"

#include "vicinal/io/matrix_market.hpp"
#include "vicinal/io/npz.hpp"

namespace vicinal {

FileKind kind_of_file(const Path& path) {
  const std::string head = head_of(path);
  if (head.starts_with(npy_magic)) return FileKind::npy;
  if (head.starts_with(zip_magic)) return FileKind::npz;
  return is_matrix_market(path) ? FileKind::matrix_market : FileKind::text;
}

}  // namespace vicinal
