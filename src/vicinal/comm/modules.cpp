#include "vicinal/comm/modules.hpp"

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include <dlfcn.h>
#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal {

Module::Module(std::string_view name) {
  std::error_code ignored;
  const auto program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  const char* named = std::getenv("VICINAL_MODULES");
  const auto folder =
      named != nullptr ? named : program.parent_path().parent_path() / "lib/vicinal";
  const auto path = folder / fmt::format("{}.so", name);
  if (!std::filesystem::exists(path, ignored)) {
    obstacle_ = fmt::format(
        "this needs {}, which was not found when Vicinal was built; run "
        "`make cluster`",
        name);
    return;
  }
  // Global, since MPI's own plug-ins look its symbols up there.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library != nullptr) entry_ = dlsym(library, "vicinal_open");
  if (entry_ == nullptr) {
    obstacle_ = fmt::format("{} cannot be loaded ({}); run `make cluster`", name, dlerror());
  }
}

void Module::require() const {
  if (entry_ == nullptr) throw Error(obstacle_);
}

}  // namespace vicinal
