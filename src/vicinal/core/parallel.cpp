#include "vicinal/core/parallel.hpp"

#include <omp.h>

namespace vicinal {

int thread_count() {
  return omp_get_max_threads();
}

void set_thread_count(int threads) {
  omp_set_num_threads(threads);
}

}  // namespace vicinal
