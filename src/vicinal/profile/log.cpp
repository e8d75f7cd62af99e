#include "vicinal/profile/log.hpp"

#include <cctype>
#include <chrono>
#include <cstdlib>

#include <cxxabi.h>
#include <unistd.h>

#include "vicinal/io/text.hpp"

namespace vicinal::profiling {

Time now() {
  using namespace std::chrono;
  static const auto offset =
      system_clock::now().time_since_epoch() - steady_clock::now().time_since_epoch();
  return duration_cast<nanoseconds>(steady_clock::now().time_since_epoch() + offset).count();
}

ThreadId this_thread() {
  thread_local const auto id = static_cast<ThreadId>(gettid());
  return id;
}

std::string_view NamePool::keep(std::string_view name) {
  const auto known = names_->find(name);
  return known != names_->end() ? *known : *names_->insert(printable(name)).first;
}

std::string kernel_name(const char* symbol) {
  if (!std::string_view(symbol).starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> whole(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), &std::free);
  if (!whole) return symbol;
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::string_view rest = whole.get();
  if (rest.starts_with("void ")) rest.remove_prefix(5);
  std::string name;
  for (int depth = 0; !rest.empty();) {
    if (rest.starts_with(unnamed)) {
      rest.remove_prefix(unnamed.size());
    } else if (rest.starts_with("::") && !name.empty() && is_letter(name.back())) {
      while (!name.empty() && is_letter(name.back())) name.pop_back();
      rest.remove_prefix(2);
    } else if (rest.front() == '(' && depth == 0) {
      break;
    } else {
      depth += static_cast<int>(rest.front() == '<') - static_cast<int>(rest.front() == '>');
      name += rest.front();
      rest.remove_prefix(1);
    }
  }
  return name;
}

}  // namespace vicinal::profiling
