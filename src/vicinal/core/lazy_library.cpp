#include "vicinal/core/lazy_library.hpp"

#include <string>

#include <dlfcn.h>
#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal {

void* find_function(const char* library, int major, const char* name) {
  const std::string file = fmt::format("lib{}.so.{}", library, major);
  void* opened = dlopen(file.c_str(), RTLD_NOW);
  void* function = opened == nullptr ? nullptr : dlsym(opened, name);
  if (function != nullptr) return function;
  throw Error(fmt::format("{} cannot be loaded ({}); install the CUDA toolkit, or use --device cpu",
                          file, dlerror()));
}

}  // namespace vicinal
