#include "vicinal/profile/json.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "vicinal/core/error.hpp"

namespace vicinal::profiling {
namespace {

using Json = nlohmann::ordered_json;

constexpr int report_version = 1;
constexpr double giga = 1e9;

std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json json_of(const Ceilings& ceilings) {
  Json list = Json::array();
  for (const Resource resource : resources) {
    if (ceilings.rates[resource] <= 0) continue;
    list.push_back({{"name", name_of(resource)},
                    {"value", ceilings.rates[resource] / giga},
                    {"unit", is_arithmetic(resource) ? "GFLOP/s" : "GB/s"}});
  }
  return {{"format_version", report_version},
          {"device", ceilings.on_gpu ? "cuda" : "cpu"},
          {"device_name", ceilings.device},
          {"ceilings", list}};
}

Json json_of(const Amounts& amounts) {
  Json named = Json::object();
  for (const Resource resource : resources) {
    if (amounts[resource] > 0) named[std::string(name_of(resource))] = amounts[resource];
  }
  return named;
}

Json json_of(const ProfileRow& row) {
  const bool is_counted = row.counts != Counts::none;
  const std::optional<double> intensity = row.intensity();
  return {{"name", row.name},
          {"kind", name_of(row.kind)},
          {"rank", row.rank},
          {"device", row.on_gpu ? "cuda" : "cpu"},
          {"calls", row.calls},
          {"ms", 1000 * row.seconds},
          {"wait_ms", 1000 * row.wait_seconds},
          {"counts", name_of(row.counts)},
          {"flops", is_counted ? Json(row.amounts.flops()) : Json()},
          {"bytes", is_counted ? Json(row.amounts.bytes()) : Json()},
          {"intensity", intensity ? Json(*intensity) : Json()},
          {"roof", row.roof ? Json(name_of(*row.roof)) : Json()},
          {"share", row.roof ? Json(row.fraction()) : Json()},
          {"amounts", json_of(row.amounts)},
          {"shares", json_of(row.fractions)},
          {"verdict", row.verdict}};
}

}  // namespace

std::string to_json(const Ceilings& ceilings) {
  return text_of(json_of(ceilings), 2) + "\n";
}

std::string to_json(const Profile& profile) {
  Json json = json_of(profile.ceilings);
  json.update(Json{{"title", profile.title},
                   {"counts", name_of(profile.counts())},
                   {"notes", profile.notes},
                   {"waits", Json::array()},
                   {"ops", Json::array()}});
  for (const auto& [rank, seconds] : profile.wait_seconds) {
    json["waits"].push_back({{"rank", rank}, {"ms", 1000 * seconds}});
  }
  for (const ProfileRow& row : profile.rows) json["ops"].push_back(json_of(row));
  return text_of(json, 2) + "\n";
}

Amounts parse_rates(std::string_view json) {
  const Json saved = Json::parse(json);
  Amounts rates;
  for (const Json& ceiling : saved.at("ceilings")) {
    const auto name = ceiling.at("name").get<std::string>();
    const auto* resource =
        std::ranges::find(resources, name, [](Resource each) { return name_of(each); });
    const auto value = ceiling.at("value").get<double>();
    if (resource == resources.end() || value < 1e-6 || value > 1e12) {
      throw Error("a ceiling is damaged");
    }
    rates[*resource] = giga * value;
  }
  if (rates[Resource::dram] == 0 || rates[Resource::fp32] == 0) throw Error("a ceiling is missing");
  return rates;
}

std::string pack(const Findings& findings) {
  Json totals = Json::array();
  for (const Total& total : findings.totals) {
    totals.push_back({total.kind, total.name, total.rank, total.on_gpu, total.counts, total.calls,
                      total.seconds, total.wait_seconds, total.amounts.values});
  }
  return text_of(Json::array({totals, findings.wait_seconds, findings.notes, findings.events}), -1);
}

Findings unpack(std::string_view packed) {
  const Json json = Json::parse(packed);
  Findings findings;
  for (const Json& each : json.at(0)) {
    findings.totals.push_back({each.at(0), each.at(1), each.at(2), each.at(3), each.at(4),
                               each.at(5), each.at(6), each.at(7)});
    each.at(8).get_to(findings.totals.back().amounts.values);
  }
  json.at(1).get_to(findings.wait_seconds);
  json.at(2).get_to(findings.notes);
  json.at(3).get_to(findings.events);
  return findings;
}

std::string json_string(std::string_view text) {
  return text_of(Json(text), -1);
}

}  // namespace vicinal::profiling
