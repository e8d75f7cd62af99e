// libFuzzer's entry, for the target that VICINAL_FUZZ_TARGET names.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

#include <sys/resource.h>
#include <unistd.h>

#include "tests/fuzz/targets.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal::test {
namespace {

class Fuzzer {
 public:
  Fuzzer() : folder_("/dev/shm/vicinal-fuzz-" + std::to_string(getpid())) {
    const char* name = std::getenv("VICINAL_FUZZ_TARGET");
    const auto found =
        std::ranges::find(fuzz_targets(), name == nullptr ? "" : name, &FuzzTarget::name);
    if (found == fuzz_targets().end()) throw std::invalid_argument("set VICINAL_FUZZ_TARGET");
    target_ = *found;
    std::filesystem::create_directory(folder_);
    set_thread_count(1);
    // A few bytes can ask for millions of nodes, which must be refused here and not made.
    const rlimit memory{8 << 20, RLIM_INFINITY};
    setrlimit(RLIMIT_RSS, &memory);
  }
  Fuzzer(const Fuzzer&) = delete;
  Fuzzer& operator=(const Fuzzer&) = delete;

  ~Fuzzer() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  void run(std::string_view bytes) const { target_.run(bytes, folder_); }

 private:
  Path folder_;
  FuzzTarget target_{};
};

}  // namespace
}  // namespace vicinal::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  static const vicinal::test::Fuzzer fuzzer;
  fuzzer.run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
