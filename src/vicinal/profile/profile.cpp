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
constexpr double near_fraction = 0.6;
constexpr double launch_seconds = 10e-6;

/// 0 where there is no telling.
double fraction_of(const Total& total, const Ceilings& ceilings, Resource resource) {
  for (const Resource each : resources) {
    if (is_arithmetic(each) && total.amounts[each] > 0 && ceilings.rates[each] == 0) return 0;
  }
  if (total.on_gpu != ceilings.on_gpu || total.seconds <= 0 || ceilings.rates[resource] <= 0) {
    return 0;
  }
  return total.amounts[resource] / total.seconds / ceilings.rates[resource];
}

void lift_roofs(Profile& profile) {
  for (const Resource resource : resources) {
    double lift = 1;
    const ProfileRow* fastest = nullptr;
    for (const ProfileRow& row : profile.rows) {
      const double fraction = fraction_of(row, profile.ceilings, resource);
      if (fraction <= lift || fraction > most_lift) continue;
      lift = fraction;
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

std::string what_else_limits(const ProfileRow& row) {
  const double each = row.seconds / static_cast<double>(row.calls);
  if (each < launch_seconds) {
    return fmt::format("a call of {} is too short to fill the device", format_amount(each, "s"));
  }
  if (row.kind == SpanKind::copy && row.roof == Resource::host_link) {
    return "a copy fills the link only if it is large and its host memory is pinned";
  }
  return "latency, or work other than these FLOPs and bytes, holds it back";
}

std::string what_limits(const ProfileRow& row, Resource roof) {
  const std::string rate = format_rate(row.amounts[roof] / row.seconds, roof);
  const std::string fraction = format_fraction(row.fraction());
  if (row.fraction() >= near_fraction) {
    return fmt::format("{} {} limits it: {} is {} of that roof, so only {} would help much.",
                       name_of(roof), is_arithmetic(roof) ? "arithmetic" : "bandwidth", rate,
                       fraction,
                       is_arithmetic(roof) ? "less or narrower arithmetic" : "moving fewer bytes");
  }
  return fmt::format("At {} it reaches {} of its nearest roof, {}: {}.", rate, fraction,
                     name_of(roof), what_else_limits(row));
}

/// The counts would put it at `share` of the roof `passed`.
std::string why_it_passes(const ProfileRow& row, Resource passed, double fraction) {
  const std::string excess =
      fmt::format("{} of the {} roof", format_fraction(fraction), name_of(passed));
  if (!row.roof) {
    return fmt::format(
        "It is not drawn, since its counts would put it at {}; check its cost, or run `vicinal "
        "roofline --refresh` on an idle machine.",
        excess);
  }
  return fmt::format(
      "It asks for {}, so a faster cache serves part of that. {}", excess,
      row.fraction() >= near_fraction
          ? what_limits(row, *row.roof)
          : fmt::format(
                "{} bandwidth may still limit it; the nearest of the other roofs is {}, at {}.",
                name_of(passed), name_of(*row.roof), format_fraction(row.fraction())));
}

std::string why_no_roof(const ProfileRow& row, const Ceilings& ceilings) {
  if (row.counts == Counts::none) {
    return "Its FLOPs and bytes are not known: that takes a cost, or counters.";
  }
  return row.on_gpu == ceilings.on_gpu ? "No roof was measured for its kind of work."
                                       : "It ran on another device than the roofs are for.";
}

/// Sets the shares, the roof and the verdict.
void judge(ProfileRow& row, const Ceilings& ceilings) {
  std::optional<Resource> passed;
  for (const Resource resource : resources) {
    const double fraction = fraction_of(row, ceilings, resource);
    if (fraction > 1 + 1e-9) {
      passed = resource;
    } else if (fraction > 0) {
      row.fractions[resource] = std::min(fraction, 1.0);
      if (fraction > row.fraction()) row.roof = resource;
    }
  }
  // Nothing faster could have stood in for these.
  if (passed >= Resource::l1) {
    row.fractions = {};
    row.roof.reset();
  }
  row.verdict = passed     ? why_it_passes(row, *passed, fraction_of(row, ceilings, *passed))
                : row.roof ? what_limits(row, *row.roof)
                           : why_no_roof(row, ceilings);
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
  if (counts() == Counts::costs) {
    return "FLOPs and bytes come from each op's cost, the least that it must do; they are not "
           "measured.";
  }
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
    const bool only_holds_others = row.kind == SpanKind::region && !row.roof && rows.size() > 1;
    if (top.size() < most && !only_holds_others && row.rank == rows.front().rank) {
      top.push_back(&row);
    }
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
