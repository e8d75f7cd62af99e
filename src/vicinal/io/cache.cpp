#include "vicinal/io/cache.hpp"

#include <cstdlib>
#include <optional>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {
namespace {

std::string seal_of(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(bytes));
}

}  // namespace

Path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache != 0) return Path(cache) / "vicinal";
  const char* home = std::getenv("HOME");
  return home != nullptr && *home != 0 ? Path(home) / ".cache/vicinal" : Path();
}

// A file holds the key, the value and the value's hash.
std::string cached(const std::string& key, const std::function<std::string()>& make) {
  if (cache_folder().empty()) return make();
  const Path path = cache_folder() / "kernels" / seal_of(key);
  std::optional<std::string> known;
  attempt([&] {
    const MappedFile file(path);
    const std::string_view rest = file.text().substr(key.size());
    const std::string_view held = rest.substr(0, rest.size() - seal_of({}).size());
    if (file.text().starts_with(key) && rest.ends_with(seal_of(held))) known = held;
  });
  if (known) return *known;
  const std::string value = make();
  attempt([&] {
    OutputFile file(path);
    file.write(key + value + seal_of(value));
    file.commit();
  });
  return value;
}

}  // namespace vicinal
