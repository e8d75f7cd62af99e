// Code that needs an optional library is loaded when it is first used, so that one binary starts on
// machines with and without that library.
#pragma once

#include <string>
#include <string_view>

namespace vicinal {

class Module {
 public:
  /// Looks for NAME.so in $VICINAL_MODULES, or else in lib/vicinal beside the Python package or the
  /// program's folder. It is never unloaded.
  explicit Module(std::string_view name, std::string_view way_out = "run `make cluster`");

  explicit operator bool() const { return entry_ != nullptr; }

  /// What it exports as `vicinal_open`. Throws an Error that says why if it could not be loaded.
  template <class Open>
  Open entry() const {
    require();
    return *static_cast<const Open*>(entry_);
  }

 private:
  void require() const;

  void* entry_ = nullptr;
  std::string obstacle_;
};

}  // namespace vicinal
