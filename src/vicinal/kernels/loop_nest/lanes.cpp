#include "vicinal/kernels/loop_nest/lanes.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "vicinal/core/half.hpp"
#include "vicinal/kernels/float_functions.hpp"
#include "vicinal/kernels/loop_nest/loop_nest.hpp"

namespace vicinal::ir {
namespace {

using U = std::uint64_t;

template <class Body>
void with_number(Number number, const Body& body) {
  if (number == Number::f32) return body(float{});
  if (number == Number::f64) return body(double{});
  if (number == Number::i64) return body(Index{});
  body(U{});
}

/// Calls `body` with a stored element, and what widens that and narrows it again.
template <class Body>
void with_dtype(DType dtype, const Body& body) {
  const auto as = [&]<class Stored, class T>(Stored stored, T) {
    body(
        stored, [](Stored value) { return static_cast<T>(value); },  // NOLINT(*-signed-char-misuse)
        [](T value) { return static_cast<Stored>(value); });
  };
  switch (dtype) {
    case DType::float16:
      return body(
          std::uint16_t{}, [](std::uint16_t bits) { return from_float16(bits); },
          [](float value) { return to_float16(value); });
    case DType::bfloat16:
      return body(
          std::uint16_t{}, [](std::uint16_t bits) { return from_bfloat16(bits); },
          [](float value) { return to_bfloat16(value); });
    case DType::boolean:
      return body(
          std::uint8_t{}, [](std::uint8_t byte) { return Index{byte != 0}; },
          [](Index value) { return static_cast<std::uint8_t>(value > 0); });
    case DType::float32:
      return as(float{}, float{});
    case DType::float64:
      return as(double{}, double{});
    case DType::int8:
      return as(std::int8_t{}, Index{});
    case DType::uint8:
      return as(std::uint8_t{}, Index{});
    case DType::int16:
      return as(std::int16_t{}, Index{});
    case DType::uint16:
      return as(std::uint16_t{}, Index{});
    case DType::int32:
      return as(std::int32_t{}, Index{});
    case DType::uint32:
      return as(std::uint32_t{}, Index{});
    case DType::int64:
      return as(Index{}, Index{});
    case DType::uint64:
      return as(U{}, U{});
  }
}

/// Calls `body` with a stored element, and what makes that a number of this type.
template <class Body>
void with_load(DType dtype, Number type, const Body& body) {
  with_dtype(dtype, [&]<class Stored>(Stored stored, auto widen, auto /*narrow*/) {
    if constexpr (sizeof(Stored) <= 2 && std::is_integral_v<decltype(widen(stored))>) {
      const auto as_float = [widen](Stored value) {
        return static_cast<float>(static_cast<std::int32_t>(widen(value)));
      };
      if (type == Number::f32) return body(stored, as_float);
    }
    body(stored, widen);
  });
}

template <class T>
T constant_of(U bits) {
  if constexpr (std::is_floating_point_v<T>) return static_cast<T>(std::bit_cast<double>(bits));
  return static_cast<T>(bits);
}

/// As a GPU does it: what an integer cannot hold becomes the nearest that it can.
template <class To, class From>
To converted(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (!(value > static_cast<From>(Limits::min()))) return Limits::min();
  }
  return static_cast<To>(value);
}

/// The closures are copies, so that the compiler knows that no result overwrites them.
template <class Each>
void write_each(void* result, Index count, Each each) {
  auto* typed = static_cast<decltype(each(0))*>(result);
#pragma omp simd
  for (Index i = 0; i < count; ++i) typed[i] = each(i);
}

template <class Each>
void write(const Lanes& lanes, Each each) {
  vectorized(lanes.simd, [&] { write_each(lanes.result, lanes.count, each); });
}

#define VICINAL_APPLY(name, ...)                      \
  case Code::name:                                    \
    return write(lanes, [left, right](Index i) -> T { \
      const T a = left[i];                            \
      [[maybe_unused]] const T b = right[i];          \
      return __VA_ARGS__;                             \
    });

// NOLINTBEGIN(misc-redundant-expression): a != a finds NaN
template <class T>
void apply_to(const Lanes& lanes, Code code, const T* left, const T* right) {
  using namespace std;  // NOLINT(*-using-namespace): the codes name no namespace
  if constexpr (std::is_floating_point_v<T>) {
    switch (code) {
      VICINAL_CODES_OF_ANY_NUMBER(VICINAL_APPLY)
      VICINAL_CODES_OF_REALS(VICINAL_APPLY)
      default:
        break;
    }
  } else {
    switch (code) {
      VICINAL_CODES_OF_ANY_NUMBER(VICINAL_APPLY)
      VICINAL_CODES_OF_WHOLES(VICINAL_APPLY)
      default:
        break;
    }
  }
}
// NOLINTEND(misc-redundant-expression)

void apply_to_floats(const Lanes& lanes, Code code, const float* left, const float* right) {
  using T = float;
  switch (code) {
    VICINAL_APPLY(exp, quick::exp(a))
    VICINAL_APPLY(log, quick::log(a))
    VICINAL_APPLY(log1p, quick::log1p(a))
    VICINAL_APPLY(tanh, quick::tanh(a))
    VICINAL_APPLY(erf, quick::erf(a))
    VICINAL_APPLY(sin, quick::sin(a))
    VICINAL_APPLY(cos, quick::cos(a))
    default:
      return apply_to(lanes, code, left, right);
  }
}

#undef VICINAL_APPLY

/// In four of the widest vectors, so that no step waits for the one before.
template <class T, class Joined>
T joined(const T* values, Index count, T identity, Joined both) {
  constexpr int width = 256 / sizeof(T);
  std::array<T, width> totals;
  totals.fill(identity);
  const auto add = [&](const T* terms, Index length) {
#pragma omp simd
    for (Index i = 0; i < length; ++i) totals[i] = both(totals[i], terms[i]);
  };
  Index first = 0;
  for (; first + width <= count; first += width) add(values + first, width);
  add(values + first, count - first);
#pragma GCC unroll 6
  for (int half = width / 2; half > 0; half /= 2) add(totals.data() + half, half);
  return totals[0];
}

void mend_wide_angles(const Lanes& lanes, Code code, const float* angles) {
  const auto is_wide = [](float angle) { return std::abs(angle) > quick::widest_angle; };
  Index wide = 0;
  vectorized(lanes.simd, [&] { wide = std::count_if(angles, angles + lanes.count, is_wide); });
  for (Index i = 0; wide > 0 && i < lanes.count; ++i) {
    if (!is_wide(angles[i])) continue;
    static_cast<float*>(lanes.result)[i] =
        code == Code::sin ? std::sin(angles[i]) : std::cos(angles[i]);
  }
}

}  // namespace

void Lanes::set(Ramp ramp) const {
  write(*this, [ramp](Index i) { return ramp.at(i); });
}

void Lanes::set(Number type, std::uint64_t bits) const {
  with_number(type, [&]<class T>(T) {
    write(*this, [value = constant_of<T>(bits)](Index) { return value; });
  });
}

void Lanes::spread(Number type) const {
  with_number(type, [&]<class T>(T) {
    write(*this, [value = *static_cast<const T*>(result)](Index) { return value; });
  });
}

void Lanes::apply(Code code, Number type, const void* left, const void* right) const {
  if (type == Number::f32) {
    const auto* floats = static_cast<const float*>(left);
    apply_to_floats(*this, code, floats, static_cast<const float*>(right));
    if (code == Code::sin || code == Code::cos) mend_wide_angles(*this, code, floats);
    return;
  }
  with_number(type, [&]<class T>(T) {
    apply_to(*this, code, static_cast<const T*>(left), static_cast<const T*>(right));
  });
}

void Lanes::join(Join join, Number type, const void* values) const {
  with_number(type, [&]<class T>(T) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, U, T>;
    const auto by = [&](auto both) {
      const T identity = constant_of<T>(identity_bits(join, type));
      T& total = *static_cast<T*>(result);
      vectorized(simd, [&] {
        total = both(total, joined(static_cast<const T*>(values), count, identity, both));
      });
    };
    if (join == Join::sum) return by([](T a, T b) { return T(Wrapping(a) + Wrapping(b)); });
    if (join == Join::product) return by([](T a, T b) { return T(Wrapping(a) * Wrapping(b)); });
    if (join == Join::max) return by([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
    by([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
  });
}

void Lanes::convert(Number from, Number to, const void* values) const {
  with_number(from, [&]<class From>(From) {
    with_number(to, [&]<class To>(To) {
      write(*this, [given = static_cast<const From*>(values)](Index i) {
        return converted<To>(given[i]);
      });
    });
  });
}

void Lanes::select(Number condition, Number type, const void* conditions, const void* yes,
                   const void* no) const {
  with_number(type, [&]<class T>(T) {
    const auto by = [&](const auto* holds) {
      write(*this, [holds, a = static_cast<const T*>(yes), b = static_cast<const T*>(no)](Index i) {
        const T first = a[i];
        const T second = b[i];
        return holds[i] != 0 ? first : second;
      });
    };
    if (condition == type) return by(static_cast<const T*>(conditions));
    by(static_cast<const Index*>(conditions));
  });
}

// Many times quicker than dividing integers, and exact in the range of places.
void Lanes::divide(Code code, const Index* places, Index divisor) const {
  const auto quotient = [=](Index i) {
    return static_cast<Index>(static_cast<double>(places[i]) / static_cast<double>(divisor));
  };
  if (code == Code::quotient) return write(*this, quotient);
  write(*this, [=](Index i) { return Ramp{places[i], -divisor}.at(quotient(i)); });
}

void Lanes::rank(const double* values) const {
  write(*this, [values](Index i) {
    constexpr Index highest = std::numeric_limits<Index>::max();
    const auto bits = std::bit_cast<Index>(values[i]);
    return std::isnan(values[i]) ? highest : bits < 0 ? -(bits & highest) : bits;
  });
}

bool Lanes::check(const Index* places, const Index* limits) const {
  const auto is_inside = [](Index place, Index limit) {
    return static_cast<U>(place) < static_cast<U>(limit);
  };
  write(*this, [=](Index i) { return is_inside(places[i], limits[i]) ? places[i] : 0; });
  return std::equal(places, places + count, limits, is_inside);
}

void Lanes::load(DType dtype, Number type, const std::byte* input, Ramp places) const {
  with_load(dtype, type, [&]<class Stored>(Stored, auto widen) {
    const Stored* first = reinterpret_cast<const Stored*>(input) + places.first;
    if (places.slope == 1) return write(*this, [=](Index i) { return widen(first[i]); });
    write_each(result, count, [=](Index i) { return widen(first[i * places.slope]); });
  });
}

void Lanes::gather(DType dtype, Number type, const std::byte* input, Index size,
                   const Index* places) const {
  with_load(dtype, type, [&]<class Stored>(Stored, auto widen) {
    write_each(result, count, [=, last = static_cast<U>(size - 1)](Index i) {
      return widen(reinterpret_cast<const Stored*>(input)[std::min<U>(places[i], last)]);
    });
  });
}

void Lanes::store(DType dtype, const void* values) const {
  with_dtype(dtype, [&](auto stored, auto widen, auto narrow) {
    const auto* given = static_cast<const decltype(widen(stored))*>(values);
    write(*this, [=](Index i) { return narrow(given[i]); });
  });
}

void Lanes::store_apart(DType dtype, const void* elements, Index pitch) const {
  with_dtype(dtype, [&]<class Stored>(Stored, auto /*widen*/, auto /*narrow*/) {
    auto* places = static_cast<Stored*>(result);
    for (Index i = 0, end = count; i < end; ++i) {
      places[i * pitch] = static_cast<const Stored*>(elements)[i];
    }
  });
}

void Lanes::store_whole(DType dtype, const float* values) const {
  const auto as = [&]<class Stored>(Stored) {
    write(*this, [values](Index i) {
      return static_cast<Stored>(static_cast<std::int32_t>(std::isnan(values[i]) ? 0 : values[i]));
    });
  };
  size_of(dtype) == 1 ? as(std::uint8_t{}) : as(std::uint16_t{});
}

}  // namespace vicinal::ir
