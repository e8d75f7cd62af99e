#include "vicinal/profile/ceilings.hpp"

#include <future>

#include <fmt/format.h>

#include "vicinal/io/cache.hpp"
#include "vicinal/io/output_file.hpp"
#include "vicinal/profile/json.hpp"
#include "vicinal/profile/probes.hpp"

namespace vicinal::profiling {
namespace {

/// Raise it when a probe changes, so that older figures are measured again.
constexpr int probes_version = 1;

/// On another thread, so that this one's current GPU stays.
Ceilings with_context(Device device, const std::function<Ceilings(Context&)>& body) {
  const auto run = [&] {
    Context context(device);
    return body(context);
  };
  return device.is_gpu() ? std::async(std::launch::async, run).get() : run();
}

Ceilings unmeasured(const Context& context) {
  const std::string& name = context.info().name;
  if (context.on_gpu()) return {name, true};
  return {fmt::format("{}, {} thread{}", name, thread_count(), thread_count() > 1 ? "s" : "")};
}

Ceilings measured(Context& context, [[maybe_unused]] bool has_peers) {
  Ceilings ceilings = unmeasured(context);
  if constexpr (cuda_built) {
    if (context.on_gpu()) ceilings.rates = probe_gpu(context, has_peers);
  }
  if (!context.on_gpu()) ceilings.rates = probe_cpu(context);
  return ceilings;
}

Path ceilings_file(const Context& context, bool has_peers) {
  const std::string key = fmt::format("{} {} {} {}", probes_version, unmeasured(context).device,
                                      context.info().identity,
                                      !context.on_gpu() ? static_cast<int>(context.simd())
                                      : has_peers       ? gpu_count()
                                                        : 1);
  return cache_folder() / fmt::format("ceilings-{:016x}.json", std::hash<std::string>()(key));
}

}  // namespace

// A cache that is damaged or cannot be written only costs the time to measure.
Ceilings find_ceilings(Device device, CeilingsRequest request) {
  return with_context(device, [&](Context& context) {
    if (cache_folder().empty()) return measured(context, request.has_peers);
    const Path path = ceilings_file(context, request.has_peers);
    Ceilings ceilings = unmeasured(context);
    ceilings.is_recalled = !request.refreshes &&
                           !attempt([&] { ceilings.rates = parse_rates(MappedFile(path).text()); });
    if (ceilings.is_recalled) return ceilings;
    ceilings = measured(context, request.has_peers);
    attempt([&] {
      OutputFile file(path);
      file.write(to_json(ceilings));
      file.commit();
    });
    return ceilings;
  });
}

}  // namespace vicinal::profiling
