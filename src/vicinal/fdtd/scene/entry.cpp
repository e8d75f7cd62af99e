#include "vicinal/fdtd/scene/entry.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::fdtd {
namespace {

/// Beyond it, a length or a count is a slip, and squares and products could overflow.
constexpr double largest_number = 1e30;
constexpr Index largest_count = 1'000'000;

Index edit_distance(std::string_view a, std::string_view b) {
  std::vector<Index> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    Index diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const Index best =
          std::min({row[j] + 1, row[j + 1] + 1, diagonal + (letter == b[j] ? 0 : 1)});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

std::string way_out(std::string_view given, std::span<const std::string_view> names) {
  const std::string word = lower_case(given.substr(0, 64));
  const auto distance = [&](std::string_view name) { return edit_distance(word, name); };
  const std::string_view nearest = std::ranges::min(names, {}, distance);
  if (distance(nearest) <= std::min<Index>(2, (std::ssize(nearest) - 1) / 2)) {
    return fmt::format("did you mean {}?", quote(nearest));
  }
  return fmt::format("choose from {}", fmt::join(names, ", "));
}

}  // namespace

nlohmann::json parse_scene_text(std::string_view text) {
  using Event = nlohmann::json::parse_event_t;
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int /*depth*/, Event event, const nlohmann::json& value) {
    if (event == Event::object_start) keys.emplace_back();
    if (event == Event::object_end) keys.pop_back();
    if (event != Event::key || keys.back().insert(value.get<std::string>()).second) return true;
    throw InputError(fmt::format("the key {} is given twice in one object; keep one",
                                 quote(value.get<std::string>())));
  };
  try {
    return nlohmann::json::parse(text, watch, true, true);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    throw InputError("this is not valid JSON: " +
                     printable(cause.substr(cause.find("] ") + 2, 200)));
  }
}

void Entry::fail(std::string_view cause) const {
  throw InputError(fmt::format("{} {}", place_.empty() ? "the scene" : place_, cause));
}

void Entry::must_be(std::string_view wanted) const {
  const std::string given = value_->is_string()      ? quote(text())
                            : value_->is_primitive() ? value_->dump()
                            : value_->is_array()     ? fmt::format("a list of {}", value_->size())
                                                     : "an object";
  fail(fmt::format("is {}, but must be {}", given, wanted));
}

void Entry::allow(std::vector<std::string_view> keys,
                  std::span<const std::string_view> more) const {
  if (!value_->is_object()) must_be("an object");
  keys.insert(keys.end(), more.begin(), more.end());
  for (const auto& item : value_->items()) {
    if (std::ranges::find(keys, item.key()) != keys.end()) continue;
    fail(fmt::format("has the unknown key {}; {}", quote(item.key()), way_out(item.key(), keys)));
  }
}

std::optional<Entry> Entry::find(std::string_view key) const {
  if (!value_->is_object()) must_be("an object");
  const auto found = value_->find(std::string(key));
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return Entry(*found, fmt::format("{}{}{}", place_, place_.empty() ? "" : ".", key));
}

Entry Entry::operator[](std::string_view key) const {
  if (std::optional<Entry> found = find(key)) return *std::move(found);
  fail(fmt::format("lacks the key {}; add it", quote(key)));
}

std::vector<Entry> Entry::items() const {
  if (!value_->is_array()) must_be("a list");
  std::vector<Entry> all;
  for (const auto& item : *value_) {
    all.emplace_back(item, fmt::format("{}[{}]", place_, all.size()));
  }
  return all;
}

std::vector<Entry> Entry::items(std::string_view key) const {
  const std::optional<Entry> list = find(key);
  return list ? list->items() : std::vector<Entry>();
}

double Entry::number() const {
  if (!value_->is_number()) must_be("a number");
  if (std::abs(value_->get<double>()) > largest_number) must_be("within 1e30 of zero");
  return value_->get<double>();
}

double Entry::positive() const {
  if (number() < 1 / largest_number) must_be("positive");
  return number();
}

double Entry::not_negative() const {
  if (number() < 0) must_be("zero or more");
  return number();
}

Index Entry::count(Index least) const {
  const Index whole = exact_integer(number()).value_or(-1);
  if (whole < least || whole > largest_count) {
    must_be(fmt::format("a whole number from {} to {}", least, largest_count));
  }
  return whole;
}

bool Entry::truth() const {
  if (!value_->is_boolean()) must_be("true or false");
  return value_->get<bool>();
}

std::string Entry::text() const {
  if (!value_->is_string()) fail("must be text, in quotes");
  return value_->get<std::string>();
}

int Entry::choice(std::span<const std::string_view> names) const {
  const auto found = std::ranges::find(names, lower_case(text()));
  if (found == names.end()) {
    fail(fmt::format("cannot be {}; {}", quote(text()), way_out(text(), names)));
  }
  return static_cast<int>(found - names.begin());
}

Vector Entry::vector(double z) const {
  if (!value_->is_array() || value_->size() < 2 || value_->size() > 3) {
    must_be("[x, y, z] or [x, y]");
  }
  const std::vector<Entry> parts = items();
  return {parts[0].number(), parts[1].number(), parts.size() == 3 ? parts[2].number() : z};
}

std::vector<double> Entry::series() const {
  if (value_->is_primitive()) return {positive()};
  std::vector<double> values;
  if (value_->is_array()) {
    for (const Entry& item : items()) values.push_back(item.positive());
    if (values.empty()) must_be("one number or more");
    return values;
  }
  allow({"from", "to", "count"});
  const double from = (*this)["from"].positive();
  const double to = (*this)["to"].positive();
  const Index steps = (*this)["count"].count() - 1;
  for (Index i = 0; i <= steps; ++i) {
    values.push_back(std::lerp(
        from, to, static_cast<double>(i) / static_cast<double>(std::max<Index>(steps, 1))));
  }
  return values;
}

}  // namespace vicinal::fdtd
