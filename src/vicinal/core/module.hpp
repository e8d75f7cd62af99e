// Code that needs an optional library is loaded when it is first used, so that one binary starts on
// machines with and without that library.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace vicinal {

/// $VICINAL_MODULES, or else lib/vicinal beside the Python package or the program's folder.
std::filesystem::path module_folder();

class Module {
 public:
  /// Looks for NAME.so there. It is never unloaded.
  explicit Module(std::string_view name, std::string_view way_out = "run `make cluster`");

  explicit operator bool() const { return entry_ != nullptr; }

  /// Throws an Error that says why if it could not be loaded.
  void require() const;

  /// What it exports as `vicinal_open`, after that.
  template <class Open>
  Open entry() const {
    require();
    return *static_cast<const Open*>(entry_);
  }

 private:
  void* entry_ = nullptr;
  std::string obstacle_;
};

}  // namespace vicinal
