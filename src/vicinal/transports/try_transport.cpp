// The program in which a library has its trial.
#include <cstdlib>
#include <filesystem>

#include "vicinal/comm/child_trial.hpp"

int main(int /*count*/, char** arguments) {
  // It lies among the modules, and not where they are looked for from.
  setenv("VICINAL_MODULES", std::filesystem::path(arguments[0]).parent_path().c_str(), 1);
  return vicinal::run_child_trial();
}
