#include "vicinal/profile/profile.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/io/text.hpp"
#include "vicinal/profile/timeline.hpp"

namespace vicinal::profiling {
namespace {

/// Clocks drift, so an op may beat a probe by this much. Past it, the op's counts are to blame.
constexpr double most_lift = 1.1;
/// From this share on, a roof is what holds an op back.
constexpr double near_share = 0.6;
constexpr double launch_seconds = 10e-6;

/// 0 where there is no telling.
double share_of(const Total& total, const Ceilings& ceilings, Resource resource) {
  if (total.on_gpu != ceilings.on_gpu || total.seconds <= 0 || ceilings.rates[resource] <= 0)
    return 0;
  return total.amounts[resource] / total.seconds / ceilings.rates[resource];
}

void lift_roofs(Profile& profile) {
  for (const Resource resource : resources) {
    double lift = 1;
    const ProfileRow* fastest = nullptr;
    for (const ProfileRow& row : profile.rows) {
      const double share = share_of(row, profile.ceilings, resource);
      if (share <= lift || share > most_lift) continue;
      lift = share;
      fastest = &row;
    }
    if (fastest == nullptr) continue;
    double& rate = profile.ceilings.rates[resource];
    profile.notes.push_back(fmt::format(
        "The {} roof stands at {}, which {} reached; its probe reached {}.", name_of(resource),
        format_rate(lift * rate, resource), quote(fastest->name), format_rate(rate, resource)));
    rate *= lift;
  }
}

std::string what_limits(const ProfileRow& row, Resource roof) {
  const std::string rate = format_rate(row.amounts[roof] / row.seconds, roof);
  const std::string share = format_share(row.share());
  if (row.share() >= near_share) {
    return fmt::format(is_arithmetic(roof)
                           ? fmt::runtime("{} arithmetic limits it: {} is {} of that roof, so only "
                                          "less or narrower arithmetic would help much.")
                           : fmt::runtime("{} bandwidth limits it: {} is {} of that roof, so only "
                                          "moving fewer bytes would help much."),
                       name_of(roof), rate, share);
  }
  const double each = row.seconds / static_cast<double>(row.calls);
  const std::string cause =
      each < launch_seconds
          ? fmt::format("At {} a call it is too short to fill the device", format_amount(each, "s"))
          : "Latency, or work that is not counted, limits it more than any roof";
  return fmt::format("{}: the nearest roof is {}, of which its {} is {}.", cause, name_of(roof),
                     rate, share);
}

/// Sets the shares, the roof and the verdict.
void judge(ProfileRow& row, const Ceilings& ceilings) {
  std::optional<Resource> passed;
  for (const Resource resource : resources) {
    const double share = share_of(row, ceilings, resource);
    if (share > 1 + 1e-9) {
      passed = resource;
    } else if (share > 0) {
      row.shares[resource] = std::min(share, 1.0);
      if (share > row.share()) row.roof = resource;
    }
  }
  const std::string excess =
      passed ? fmt::format("{} of the {} roof", format_share(share_of(row, ceilings, *passed)),
                           name_of(*passed))
             : "";
  if (passed && *passed >= Resource::l1) {
    row.shares = {};
    row.roof.reset();
    row.verdict = fmt::format(
        "It is not drawn, since its counts would put it at {}; check its cost, or run `vicinal "
        "roofline --refresh` on an idle machine.",
        excess);
  } else if (row.roof && passed && row.share() < near_share) {
    row.verdict = fmt::format(
        "It asks for {}, so a faster cache serves part of that. {} bandwidth may still limit it; "
        "of the other roofs the nearest is {}, at {}.",
        excess, name_of(*passed), name_of(*row.roof), format_share(row.share()));
  } else if (row.roof) {
    row.verdict = what_limits(row, *row.roof);
  } else if (row.on_gpu != ceilings.on_gpu) {
    row.verdict = "It ran on another device than the roofs are for.";
  } else {
    row.verdict = row.counts == Counts::none
                      ? "Its FLOPs and bytes are not known: that takes a cost, or counters."
                      : "No roof was measured for its work.";
  }
  if (row.wait_seconds > 0.1 * row.seconds) {
    row.verdict +=
        fmt::format(" It also waits {} for other ranks.", format_amount(row.wait_seconds, "s"));
  }
}

}  // namespace

std::optional<double> ProfileRow::intensity() const {
  return amounts.bytes() > 0 ? std::optional(amounts.flops() / amounts.bytes()) : std::nullopt;
}

Counts Profile::counts() const {
  return std::ranges::count(rows, Counts::counters, &Total::counts) > 0 ? Counts::counters
                                                                        : Counts::costs;
}

std::string Profile::source() const {
  if (counts() == Counts::costs)
    return "FLOPs and bytes come from each op's cost, the least that it must do; they are not "
           "measured.";
  return "FLOPs and bytes are measured by the GPU's counters, except in rows marked *, which have "
         "costs.";
}

bool Profile::has_ranks() const {
  return std::ranges::any_of(rows, [](const ProfileRow& row) { return row.rank > 0; });
}

std::vector<const ProfileRow*> Profile::top_rows() const {
  constexpr std::size_t most = 5;
  std::vector<const ProfileRow*> top;
  for (const ProfileRow& row : rows) {
    const bool is_whole = row.kind == SpanKind::region && !row.roof && rows.size() > 1;
    const auto is_alike = [&](const ProfileRow* other) { return other->name == row.name; };
    if (top.size() < most && !is_whole && std::ranges::none_of(top, is_alike)) top.push_back(&row);
  }
  return top;
}

Profile make_profile(std::string_view title, Ceilings ceilings, const Findings& findings) {
  Profile profile{.title = printable(title),
                  .ceilings = std::move(ceilings),
                  .wait_seconds = findings.wait_seconds,
                  .notes = findings.notes,
                  .trace = chrome_trace(findings)};
  for (const Total& total : findings.totals) profile.rows.push_back({total});
  std::ranges::stable_sort(profile.rows, std::greater(), &Total::seconds);
  lift_roofs(profile);
  for (ProfileRow& row : profile.rows) judge(row, profile.ceilings);
  return profile;
}

}  // namespace vicinal::profiling
