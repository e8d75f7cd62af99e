#include "vicinal/profile/findings.hpp"

#include <algorithm>

#include <gtest/gtest.h>

#include "vicinal/profile/json.hpp"

namespace vicinal::profiling {
namespace {

constexpr double nanosecond = 1e-9;

Total total_named(const Findings& findings, std::string_view name, int rank = 0) {
  const auto found = std::ranges::find_if(findings.totals, [&](const Total& total) {
    return total.name == name && total.rank == rank;
  });
  if (found != findings.totals.end()) return *found;
  ADD_FAILURE() << "there is no row " << name;
  return {};
}

LoggedSpan gpu_span(SpanKind kind, std::string_view name, Interval time, Index parent = no_span) {
  return {.kind = kind, .name = name, .on_gpu = true, .thread = 1, .parent = parent, .time = time};
}

GpuWork launched_at(Time launched, Interval time, ThreadId thread = 1) {
  return {.name = "kernel", .thread = thread, .launched = launched, .time = time};
}

Amounts flops_of(double flops) {
  Amounts amounts;
  amounts[Resource::fp32] = flops;
  return amounts;
}

TEST(Findings, AKernelBelongsToTheOpThatLaunchedItHoweverLateItRuns) {
  const Findings findings =
      add_up({.sees_gpu = true,
              .spans = {gpu_span(SpanKind::op, "first", {10, 20}),
                        gpu_span(SpanKind::op, "second", {30, 40})},
              .work = {launched_at(15, {32, 132}), launched_at(25, {132, 139}),
                       launched_at(35, {140, 160}), launched_at(35, {200, 203}, 2)}});
  EXPECT_DOUBLE_EQ(total_named(findings, "first").seconds, 100 * nanosecond);
  EXPECT_DOUBLE_EQ(total_named(findings, "second").seconds, 20 * nanosecond);
  EXPECT_EQ(total_named(findings, "kernel").calls, 2);
  EXPECT_EQ(total_named(findings, "kernel").counts, Counts::none);
}

TEST(Findings, KernelsThatOverlapCountOnceAndAnExchangeApart) {
  const Findings findings = add_up(
      {.sees_gpu = true,
       .spans = {gpu_span(SpanKind::op, "sum", {0, 100}),
                 gpu_span(SpanKind::exchange, "exchange", {10, 20}, 0),
                 gpu_span(SpanKind::wait, "wait", {60, 90}, 0)},
       .work = {launched_at(15, {20, 70}), launched_at(25, {30, 50}), launched_at(26, {40, 60})}});
  EXPECT_DOUBLE_EQ(total_named(findings, "sum").seconds, 30 * nanosecond);
  EXPECT_DOUBLE_EQ(total_named(findings, "sum").wait_seconds, 30 * nanosecond);
  EXPECT_DOUBLE_EQ(total_named(findings, "exchange").seconds, 50 * nanosecond);
}

TEST(Findings, OnTheHostAnOpsTimeIsWhatItsWaitsAndExchangesLeave) {
  const Findings findings = add_up({.spans = {gpu_span(SpanKind::op, "sum", {0, 100}),
                                              gpu_span(SpanKind::exchange, "exchange", {10, 40}, 0),
                                              gpu_span(SpanKind::wait, "wait", {20, 25}, 1),
                                              gpu_span(SpanKind::wait, "wait", {60, 80}, 0),
                                              gpu_span(SpanKind::wait, "wait", {200, 207})}});
  EXPECT_DOUBLE_EQ(total_named(findings, "sum").seconds, 50 * nanosecond);
  EXPECT_DOUBLE_EQ(total_named(findings, "sum").wait_seconds, 25 * nanosecond);
  EXPECT_DOUBLE_EQ(total_named(findings, "exchange").seconds, 25 * nanosecond);
  EXPECT_DOUBLE_EQ(findings.wait_seconds.at(0), 32 * nanosecond);
}

TEST(Findings, TheCountsOfOneCallStandForThoseLikeIt) {
  Log log{.sees_gpu = true,
          .spans = {gpu_span(SpanKind::region, "epochs", {0, 100}),
                    gpu_span(SpanKind::op, "sum", {10, 20}, 0),
                    gpu_span(SpanKind::op, "sum", {30, 40}, 0)},
          .work = {launched_at(11, {11, 12}), launched_at(12, {12, 13}), launched_at(31, {31, 32}),
                   launched_at(32, {32, 33})}};
  log.spans[1].cost = log.spans[2].cost = {.flops = 5};
  EXPECT_EQ(total_named(add_up(log), "epochs").amounts.flops(), 10);

  log.spans[1].is_counted = true;
  log.work[0].amounts = flops_of(3);
  EXPECT_EQ(total_named(add_up(log), "sum").counts, Counts::costs) << "one kernel was missed";
  log.work[1].amounts = flops_of(4);
  for (const char* name : {"sum", "epochs"}) {
    EXPECT_EQ(total_named(add_up(log), name).counts, Counts::counters);
    EXPECT_EQ(total_named(add_up(log), name).amounts.flops(), 14);
  }
}

TEST(Findings, ARegionTakesInThreadsThatAreInNoneOfTheirOwn) {
  Log log{.sees_gpu = true,
          .spans = {gpu_span(SpanKind::region, "mine", {0, 50}),
                    gpu_span(SpanKind::region, "theirs", {1, 50})},
          .work = {launched_at(5, {100, 101}), launched_at(6, {110, 120}, 2),
                   launched_at(7, {200, 300}, 3), launched_at(51, {400, 1400})}};
  log.spans[1].thread = 2;
  log.spans[1].cost = {.flops = 9};
  const Findings findings = add_up(log);
  EXPECT_DOUBLE_EQ(total_named(findings, "mine").seconds, 101 * nanosecond);
  EXPECT_EQ(total_named(findings, "mine").counts, Counts::none);
  EXPECT_DOUBLE_EQ(total_named(findings, "theirs").seconds, 110 * nanosecond);
  EXPECT_EQ(total_named(findings, "theirs").amounts.flops(), 9);
  log.spans[0].is_whole = true;
  EXPECT_DOUBLE_EQ(total_named(add_up(log), "mine").seconds, 111 * nanosecond);
}

TEST(Findings, TheyReachAnotherProcessWhole) {
  Log log{.spans = {gpu_span(SpanKind::op, "\"sum\"", {0, 100}),
                    gpu_span(SpanKind::wait, "wait", {60, 80}, 0)},
          .notes = {"A note."}};
  log.spans[0].cost = {.flops = 7, .bytes = 3};
  log.spans[0].rank = log.spans[1].rank = 2;
  const Findings sent = add_up(log);
  const Findings received = unpack(pack(sent));
  EXPECT_EQ(to_json(make_profile("", {}, received)), to_json(make_profile("", {}, sent)));
  EXPECT_EQ(received.events, sent.events);
  EXPECT_EQ(total_named(received, "\"sum\"", 2).amounts.bytes(), 3);
}

TEST(Findings, KernelsGoByTheNamesThatTheirAuthorsGaveThem) {
  EXPECT_EQ(kernel_name("_Z4fmakIfEvPT_S0_S0_i"), "fmak<float>");
  EXPECT_EQ(kernel_name("_ZN2at6native12_GLOBAL__N_14fillILi4ENS0_3AddIfEEEEviT0_"),
            "fill<4, Add<float> >");
  EXPECT_EQ(kernel_name("f"), "f");
  EXPECT_EQ(kernel_name("_Znonsense"), "_Znonsense");
}

}  // namespace
}  // namespace vicinal::profiling
