#include "vicinal/core/module.hpp"

#include <cstdlib>
#include <filesystem>

#include <dlfcn.h>
#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal {

std::filesystem::path module_folder() {
  if (const char* named = std::getenv("VICINAL_MODULES")) return named;
  std::error_code ignored;
  Dl_info own{};
  if (dladdr(reinterpret_cast<void*>(module_folder), &own) != 0) {
    // This code may itself be in a module, which another runtime has loaded.
    const auto folder = std::filesystem::path(own.dli_fname).parent_path();
    for (const char* way : {"lib/vicinal", "../../lib/vicinal"}) {
      auto beside = (folder / way).lexically_normal();
      if (beside.is_absolute() && std::filesystem::exists(beside, ignored)) return beside;
    }
  }
  const auto program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  return program.parent_path().parent_path() / "lib/vicinal";
}

Module::Module(std::string_view name, std::string_view way_out) {
  const auto path = module_folder() / fmt::format("{}.so", name);
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    obstacle_ =
        fmt::format("this needs {}, which was not found when Vicinal was built; {}", name, way_out);
    return;
  }
  // A transport is global, since MPI's own plug-ins look its symbols up there.
  const bool is_local = name == "arrow" || name == "onednn";
  void* library = dlopen(path.c_str(), RTLD_NOW | (is_local ? RTLD_LOCAL : RTLD_GLOBAL));
  if (library != nullptr) entry_ = dlsym(library, "vicinal_open");
  if (entry_ == nullptr) {
    obstacle_ = fmt::format("{} cannot be loaded ({}); {}", name, dlerror(), way_out);
  }
}

void Module::require() const {
  if (entry_ == nullptr) throw Error(obstacle_);
}

}  // namespace vicinal
