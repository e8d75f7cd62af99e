// A value in a scene's JSON that knows its place, and so can say where a fault is.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "vicinal/fdtd/scene/scene.hpp"
#include "vicinal/io/json.hpp"

namespace vicinal::fdtd {

/// Comments are allowed, and a key that is given twice is not.
nlohmann::json parse_scene_text(std::string_view text);

class Entry {
 public:
  Entry(const nlohmann::json& value, std::string place)
      : value_(&value), place_(std::move(place)) {}

  const nlohmann::json& json() const { return *value_; }
  const std::string& place() const { return place_; }
  /// Throws the InputError "PLACE cause".
  [[noreturn]] void fail(std::string_view cause) const;

  /// It must be an object with no other keys.
  void allow(std::vector<std::string_view> keys, std::span<const std::string_view> more = {}) const;
  /// A null is as good as absent.
  std::optional<Entry> find(std::string_view key) const;
  Entry operator[](std::string_view key) const;
  std::vector<Entry> items() const;
  /// Of a list that may be absent.
  std::vector<Entry> items(std::string_view key) const;

  double number() const;
  double positive() const;
  double not_negative() const;
  Index count(Index least = 1) const;
  bool truth() const;
  std::string text() const;
  int choice(std::span<const std::string_view> names) const;
  /// Two numbers stand for three, of which the last is `z`.
  Vector vector(double z) const;
  /// One positive number, a list of them, or {"from", "to", "count"}.
  std::vector<double> series() const;

 private:
  [[noreturn]] void must_be(std::string_view wanted) const;

  const nlohmann::json* value_;
  std::string place_;
};

}  // namespace vicinal::fdtd
