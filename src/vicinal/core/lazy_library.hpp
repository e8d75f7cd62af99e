// NVIDIA's large libraries are opened at their first call, so that a build with CUDA still starts
// where they are missing, and shares the copy that PyTorch has loaded.
#pragma once

namespace vicinal {

/// A function of libLIBRARY.so.MAJOR. Throws an Error if there is none.
void* find_function(const char* library, int major, const char* name);

}  // namespace vicinal

/// Stands for `function`, which a header declares but nothing links.
#define VICINAL_LAZY(library, major, function)                         \
  [] {                                                                 \
    static const auto found = reinterpret_cast<decltype(&(function))>( \
        ::vicinal::find_function(library, major, #function));          \
    return found;                                                      \
  }()

#define VICINAL_DRIVER(function) VICINAL_LAZY("cuda", 1, function)
