#include "vicinal/profile/gpu/range_counter.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include <cupti_target.h>

#include "vicinal/profile/gpu/cupti.hpp"

/// Calls a function whose one argument is a struct that starts with its own size, and gives that
/// back.
#define VICINAL_CUPTI_CALL(function, Parameters, ...)                      \
  [&] {                                                                    \
    Parameters parameters{Parameters##_STRUCT_SIZE, nullptr, __VA_ARGS__}; \
    check(VICINAL_CUPTI(function)(&parameters), #function);                \
    return parameters;                                                     \
  }()

namespace vicinal::profiling {

RangeCounter::RangeCounter(CUcontext context) {
  VICINAL_CUPTI_CALL(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params, );
  open_host(context);
  choose_metrics();
  configure();
  const auto enabled =
      VICINAL_CUPTI_CALL(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params, context);
  target_.reset(enabled.pRangeProfilerObject, [](CUpti_RangeProfiler_Object* target) {
    attempt([&] {
      VICINAL_CUPTI_CALL(cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable_Params, target);
    });
  });
  const auto sized = VICINAL_CUPTI_CALL(cuptiRangeProfilerGetCounterDataSize,
                                        CUpti_RangeProfiler_GetCounterDataSize_Params,
                                        target_.get(), names_.data(), names_.size(), 1, 1);
  counts_.resize(sized.counterDataSize);
}

void RangeCounter::open_host(CUcontext context) {
  // This may run in a callback, where asking the driver can hang.
  std::uint32_t gpu = 0;
  check(VICINAL_CUPTI(cuptiGetDeviceId)(context, &gpu), "finding the GPU");
  const auto chip = VICINAL_CUPTI_CALL(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params,
                                       static_cast<std::size_t>(gpu));
  const auto ask = [&] {
    return VICINAL_CUPTI_CALL(cuptiProfilerGetCounterAvailability,
                              CUpti_Profiler_GetCounterAvailability_Params, context,
                              available_.size(), available_.data());
  };
  available_.resize(ask().counterAvailabilityImageSize);
  ask();
  const auto opened =
      VICINAL_CUPTI_CALL(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params,
                         CUPTI_PROFILER_TYPE_RANGE_PROFILER, chip.pChipName, available_.data());
  host_.reset(opened.pHostObject, [](CUpti_Profiler_Host_Object* host) {
    attempt([&] {
      VICINAL_CUPTI_CALL(cuptiProfilerHostDeinitialize, CUpti_Profiler_Host_Deinitialize_Params,
                         host);
    });
  });
}

void RangeCounter::choose_metrics() {
  const auto listed =
      VICINAL_CUPTI_CALL(cuptiProfilerHostGetBaseMetrics, CUpti_Profiler_Host_GetBaseMetrics_Params,
                         host_.get(), CUPTI_METRIC_TYPE_COUNTER);
  const std::span offered(listed.ppMetricNames, listed.numMetrics);
  const auto add = [&](const std::string& name, Resource resource, double worth) {
    if (std::ranges::count(offered, name) == 0) return false;
    metrics_.push_back({name + ".sum", resource, worth});
    return true;
  };
  add("dram__bytes", Resource::dram, 1);
  add("lts__t_bytes", Resource::l2, 1);
  add("l1tex__t_bytes", Resource::l1, 1);
  for (const auto& [letter, resource] :
       {std::pair{'h', Resource::fp16}, {'f', Resource::fp32}, {'d', Resource::fp64}}) {
    const double lanes = resource == Resource::fp16 ? 2 : 1;  // every half instruction is on a pair
    for (const std::string_view op : {"add", "mul", "fma"}) {
      add(fmt::format("sm__sass_thread_inst_executed_op_{}{}_pred_on", letter, op), resource,
          op == "fma" ? 2 * lanes : lanes);
    }
  }
  // A chip has a counter for each type of factor, or else one for each type of sum as well.
  for (const auto& [type, resource] : {std::pair{"fp16", Resource::tensor_fp16},
                                       {"bf16", Resource::tensor_bf16},
                                       {"tf32", Resource::tensor_tf32},
                                       {"fp64", Resource::tensor_fp64}}) {
    const std::string name = fmt::format("sm__ops_path_tensor_src_{}", type);
    if (add(name, resource, 1)) continue;
    for (const char* sum : {"_dst_fp16", "_dst_fp32"}) add(name + sum, resource, 1);
  }
  for (const Metric& metric : metrics_) names_.push_back(metric.name.c_str());
  names_.push_back("gpu__time_duration.sum");
}

void RangeCounter::configure() {
  VICINAL_CUPTI_CALL(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params,
                     host_.get(), names_.data(), names_.size());
  const auto sized = VICINAL_CUPTI_CALL(cuptiProfilerHostGetConfigImageSize,
                                        CUpti_Profiler_Host_GetConfigImageSize_Params, host_.get());
  configuration_.resize(sized.configImageSize);
  VICINAL_CUPTI_CALL(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params,
                     host_.get(), configuration_.size(), configuration_.data());
}

void RangeCounter::start() {
  // What still runs would be counted too, and undone with the kernel's own writes.
  VICINAL_DRIVER(cuCtxSynchronize)();
  VICINAL_CUPTI_CALL(cuptiRangeProfilerCounterDataImageInitialize,
                     CUpti_RangeProfiler_CounterDataImage_Initialize_Params, target_.get(),
                     counts_.size(), counts_.data());
  VICINAL_CUPTI_CALL(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params,
                     target_.get(), configuration_.size(), configuration_.data(), counts_.size(),
                     counts_.data(), CUPTI_AutoRange, CUPTI_KernelReplay, /*maxRangesPerPass=*/1,
                     /*numNestingLevels=*/1, /*minNestingLevel=*/1, /*passIndex=*/0,
                     /*targetNestingLevel=*/1);
  VICINAL_CUPTI_CALL(cuptiRangeProfilerStart, CUpti_RangeProfiler_Start_Params, target_.get());
}

std::optional<KernelSample> RangeCounter::stop(std::uint32_t launch) {
  VICINAL_CUPTI_CALL(cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params, target_.get());
  VICINAL_CUPTI_CALL(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params,
                     target_.get());
  const auto info = VICINAL_CUPTI_CALL(cuptiRangeProfilerGetCounterDataInfo,
                                       CUpti_RangeProfiler_GetCounterDataInfo_Params,
                                       counts_.data(), counts_.size());
  if (info.numTotalRanges == 0) return std::nullopt;  // the launch failed
  std::vector<double> values(names_.size());
  VICINAL_CUPTI_CALL(cuptiProfilerHostEvaluateToGpuValues,
                     CUpti_Profiler_Host_EvaluateToGpuValues_Params, host_.get(), counts_.data(),
                     counts_.size(), 0, names_.data(), names_.size(), values.data());
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    return std::nullopt;
  }
  const Time end = now();
  KernelSample sample{launch, {end - static_cast<Time>(values.back()), end}, {}};
  for (std::size_t i = 0; i < metrics_.size(); ++i) {
    sample.amounts[metrics_[i].resource] += metrics_[i].worth * values[i];
  }
  return sample;
}

}  // namespace vicinal::profiling
