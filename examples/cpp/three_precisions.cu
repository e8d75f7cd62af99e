// Puts a small kernel of one's own on the roofline in half, single and double precision: apart, and
// then all three in one kernel.
#include <iostream>
#include <string_view>

#include <cuda_fp16.h>
#include <vicinal/core/cuda.hpp>
#include <vicinal/profile/profiler.hpp>

namespace {

using vicinal::Arithmetic;
using vicinal::Index;

constexpr Index count = Index{1} << 26;
constexpr int threads = 256;

/// x + x² + ..., by Horner's rule: an FMA for each further term.
template <class Number>
__device__ void polynomial(Number* values, int terms) {
  Number& value = values[Index{blockIdx.x} * threads + threadIdx.x];
  const Number x = value;
  Number sum = x;
#pragma unroll 16
  for (int term = 0; term < terms; ++term) sum = sum * x + x;
  value = sum;
}

template <class... Numbers>
__global__ void polynomials(int terms, Numbers*... values) {
  (polynomial(values, terms), ...);
}

template <class Number>
vicinal::Cost cost_of(Arithmetic arithmetic, int terms) {
  const Index lanes = arithmetic == Arithmetic::fp16 ? 2 : 1;
  return {2 * lanes * terms * count, 2 * count * Index{sizeof(Number)}, arithmetic};
}

}  // namespace

int main(int words, char** arguments) try {
  const bool counters = words == 3 && std::string_view(arguments[2]) == "--counters";
  if (words != 2 && !counters) {
    std::cerr << "usage: three_precisions REPORT.html [--counters]\n";
    return 2;
  }
  vicinal::check_report_files(arguments[1], /*overwrites=*/false);
  vicinal::Context context(vicinal::Device::cuda());
  const vicinal::Tensor memory = context.zeros(vicinal::DType::int8, {16 * count});
  context.synchronize();
  auto* doubles = reinterpret_cast<double*>(memory.storage().data.get());
  auto* floats = reinterpret_cast<float*>(doubles + count);
  auto* halves = reinterpret_cast<__half2*>(floats + count);

  vicinal::Profiler profiler({.counters = counters});
  constexpr int terms = 256;
  const auto measure = [&](const char* name, const vicinal::Cost& cost, auto*... values) {
    const vicinal::Region region(profiler, name, cost);
    polynomials<<<count / threads, threads>>>(terms, values...);
    vicinal::cuda::check_launch(name);
  };
  measure("half", cost_of<__half2>(Arithmetic::fp16, terms), halves);
  measure("single", cost_of<float>(Arithmetic::fp32, terms), floats);
  measure("double", cost_of<double>(Arithmetic::fp64, terms), doubles);
  // A cost names one kind of arithmetic, so this one is left to the counters.
  measure("combined", {}, halves, floats, doubles);

  const vicinal::Profile profile = profiler.finish("A polynomial in three precisions");
  vicinal::save_report(profile, arguments[1]);
  std::cout << to_text(profile);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
