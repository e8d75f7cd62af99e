// The program in which a rank tries a library. Only Vicinal starts it.
#include "vicinal/comm/child_trial.hpp"

int main() {
  return vicinal::run_child_trial();
}
