#include "vicinal/io/cache.hpp"

#include <csignal>

#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/support/files.hpp"

namespace vicinal::test {
namespace {

class KernelCache : public WithFiles {
 protected:
  void SetUp() override {
    WithFiles::SetUp();
    const char* given = std::getenv(variable);
    before_ = given != nullptr ? given : "";
    setenv(variable, folder().c_str(), 1);
  }
  void TearDown() override {
    setenv(variable, before_.c_str(), 1);
    WithFiles::TearDown();
  }

  static std::string value_of(int key) {
    return std::string(300'000, static_cast<char>('a' + key % 26));
  }

  /// Whether it gives the right value.
  bool asks(int key) {
    return cached(std::to_string(key), [&] { return ++made, value_of(key); }) == value_of(key);
  }

  /// It exits with 0 if `body` gives true.
  static pid_t start_process(const std::function<bool()>& body) {
    const pid_t child = fork();
    if (child == 0) _exit(body() ? 0 : 1);
    return child;
  }

  static int status_of(pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  /// A process whose writes end part of the way through a value.
  pid_t start_with_little_room(void (*on_full)(int)) {
    return start_process([&] {
      const rlimit none{0, 0};
      const rlimit little{100'000, 100'000};
      return setrlimit(RLIMIT_CORE, &none) == 0 && setrlimit(RLIMIT_FSIZE, &little) == 0 &&
             std::signal(SIGXFSZ, on_full) != SIG_ERR && asks(0);
    });
  }

  std::vector<Path> files() const {
    return {std::filesystem::directory_iterator(folder() / "vicinal" / "kernels"), {}};
  }

  int made = 0;

 private:
  static constexpr const char* variable = "XDG_CACHE_HOME";
  std::string before_;
};

TEST_F(KernelCache, MakesADamagedEntryAgain) {
  ASSERT_TRUE(asks(0) && asks(0));
  EXPECT_EQ(made, 1);
  const Path file = files().at(0);
  std::fstream(file).seekp(1000).put('!');
  for (const std::uintmax_t size : {std::filesystem::file_size(file), 5000UL, 3UL, 0UL}) {
    std::filesystem::resize_file(file, size);
    made = 0;
    EXPECT_TRUE(asks(0) && asks(0));
    EXPECT_EQ(made, 1);
  }
}

TEST_F(KernelCache, SurvivesAKillDuringAWrite) {
  EXPECT_EQ(WTERMSIG(status_of(start_with_little_room([](int) { kill(getpid(), SIGKILL); }))),
            SIGKILL);
  EXPECT_TRUE(asks(0) && asks(0));
  EXPECT_EQ(made, 1);
  EXPECT_EQ(files().size(), 1U);
}

TEST_F(KernelCache, SurvivesAFullDiskAndLeavesNothingOnIt) {
  EXPECT_EQ(status_of(start_with_little_room(SIG_IGN)), 0);
  EXPECT_TRUE(files().empty());
}

TEST_F(KernelCache, ServesEightProcessesAtOnce) {
  constexpr int keys = 12;
  const auto asks_all = [&] {
    bool is_right = true;
    for (int key = 0; key < keys; ++key) is_right &= asks(key);
    return is_right;
  };
  std::vector<pid_t> children(8);
  for (pid_t& child : children) child = start_process(asks_all);
  for (const pid_t child : children) EXPECT_EQ(status_of(child), 0);
  EXPECT_TRUE(asks_all());
  EXPECT_EQ(made, 0);
  EXPECT_EQ(std::ssize(files()), keys);
}

}  // namespace
}  // namespace vicinal::test
