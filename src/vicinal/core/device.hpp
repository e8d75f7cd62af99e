#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace vicinal {

struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  static Device cpu() { return {}; }
  static Device cuda(int index = 0) { return {.kind = Kind::cuda, .index = index}; }

  bool is_gpu() const { return kind == Kind::cuda; }
  std::string_view name() const { return is_gpu() ? "cuda" : "cpu"; }
  bool operator==(const Device&) const = default;
};

/// Why no GPU can be used, or an empty string if one can.
std::string why_no_gpu();

/// The visible GPUs; 0 if none can be used.
int gpu_count();

/// Whether several GPUs are visible, and each could read the others' memory.
bool gpus_are_peers();

/// Lets each of the first `count` GPUs read the others' memory. False if some cannot.
bool connect_gpus(int count);

/// Resolves "auto", "cpu" or "cuda". Only "auto" may settle for the CPU.
Device choose_device(std::string_view request);

}  // namespace vicinal
