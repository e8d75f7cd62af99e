#include "vicinal/import/epilogue.hpp"

#include <algorithm>

#include "vicinal/import/views.hpp"

namespace vicinal::imported {
namespace {

bool is_made_from(Expr value, Expr part) {
  return std::ranges::count(Sketch::parts_of(value), part) > 0;
}

/// Without a rounding to the type of the load's memory, which its op does anyway.
Expr beneath_rounding(Expr value, Expr load) {
  const DType held = kernel_of(load).memory_of(load)->form.dtype;
  const Code own = held == DType::float16 ? Code::as_float16 : Code::as_bfloat16;
  while (is_16_bit(held) && value.made().code == own) value = value.a();
  return value;
}

/// Of `inner` and a value that does not read the load.
Affine combined(Code code, Affine inner, Expr other) {
  const auto both = [&](Expr part) { return apply(code, part, other); };
  if (code == Code::add || code == Code::subtract) {
    inner.shift = inner.shift ? both(*inner.shift) : code == Code::add ? other : -other;
    return inner;
  }
  inner.factor = inner.factor ? both(*inner.factor) : code == Code::divide ? 1 / other : other;
  if (inner.shift) inner.shift = both(*inner.shift);
  return inner;
}

/// Of a choice between an affine value and a constant so low that it swallows whatever is added.
std::optional<Affine> with_fill_added(Expr choice, Expr load) {
  const auto is_fill = [](Expr value) { return value.known_real().value_or(0) <= -1e30; };
  const Expr yes = choice.b();
  const Expr no = choice.operand(choice.made().c);
  if (is_fill(yes) == is_fill(no) || is_made_from(choice.a(), load)) return std::nullopt;
  std::optional<Affine> form = affine_in(is_fill(yes) ? no : yes, load, /*adds_fills=*/true);
  if (!form) return std::nullopt;
  const Expr shift = form->shift.value_or(like(choice, 0));
  form->shift = is_fill(yes) ? select(choice.a(), yes, shift) : select(choice.a(), shift, no);
  return form;
}

struct Bounded {
  Expr value;
  double bound;
};

/// If it is the maximum or the minimum of a value and a number.
std::optional<Bounded> bounded_by(Code code, Expr value) {
  if (value.made().code != code) return std::nullopt;
  if (const auto bound = value.b().known_real()) return Bounded{value.a(), *bound};
  if (const auto bound = value.a().known_real()) return Bounded{value.b(), *bound};
  return std::nullopt;
}

/// Reads the reader's formula for what goes into one tail.
class EpilogueReader {
 public:
  EpilogueReader(const Sketch& reader, Expr load, const LinearOp& op, LinearEpilogue epilogue)
      : reader_(reader), load_(load), op_(op), epilogue_(std::move(epilogue)) {}

  std::optional<LinearEpilogue> read() {
    Expr value = beneath_rounding(reader_.value(), load_);
    const std::optional<Bounded> capped = bounded_by(Code::min, value);
    const bool has_ceiling = op_.takes.ceiling && capped && capped->bound > 0;
    if (has_ceiling) {
      epilogue_.ceiling = std::min(epilogue_.ceiling, static_cast<float>(capped->bound));
      value = capped->value;
    }
    if (epilogue_.relu) return value == load_ ? std::optional(epilogue_) : std::nullopt;
    const std::optional<Bounded> floored = bounded_by(Code::max, value);
    if (op_.takes.bias && floored && floored->bound == 0) {
      epilogue_.relu = true;
      value = floored->value;
    } else if (has_ceiling) {
      return std::nullopt;
    }
    const std::optional<Affine> form = affine_in(value, load_);
    if (!form || (form->factor && !take_factor(*form->factor)) ||
        (form->shift && !take_shift(*form->shift))) {
      return std::nullopt;
    }
    return epilogue_;
  }

 private:
  /// Empty unless it is a constant for each column.
  Array by_column(Expr value, bool may_change = false) const {
    const Expr column = modulo(load_.a(), op_.columns);
    const bool is_axis = column.made().code == Code::item || op_.columns == 1;
    if (!is_axis || !(may_change || reader_.is_constant(value)) ||
        std::ranges::count(reader_.axes_of(value, column), true) > 0) {
      return {};
    }
    return reader_.array(value, DType::float32, {op_.columns}, {column}).store();
  }

  bool take_factor(Expr factor) {
    // 0 is never taken: BLAS would not pass on a NaN.
    const double scale = op_.takes.scale ? scalar_of(reader_, factor).value_or(0) : 0;
    const Array factors = scale != 0 ? filled(DType::float32, {}, scale)
                                     : by_column(factor, op_.takes.changing_factors);
    if (epilogue_.addend || (scale == 0 && !(op_.takes.factors && factors))) return false;
    if (scale != 0) {
      epilogue_.scale *= scale;
    } else {
      epilogue_.factors = epilogue_.factors ? epilogue_.factors * factors : factors;
    }
    if (epilogue_.bias) epilogue_.bias = (epilogue_.bias * factors).store();
    return true;
  }

  bool take_shift(Expr shift) {
    if (const Array bias = op_.takes.bias ? by_column(shift) : Array()) {
      epilogue_.bias = epilogue_.bias ? (epilogue_.bias + bias).store() : bias;
      return true;
    }
    const Expr other = beneath_rounding(shift, load_);
    if (!op_.takes.addend || epilogue_.addend || !Sketch::is_load(other) ||
        other.a() != load_.a()) {
      return false;
    }
    const Memory& own = *reader_.memory_of(load_);
    epilogue_.addend = reader_.memory_of(other);
    if (epilogue_.addend->form.dtype != own.form.dtype ||
        epilogue_.addend->form.size != own.form.size) {
      return false;
    }
    epilogue_.addend->buffer();
    return true;
  }

  const Sketch& reader_;
  Expr load_;
  const LinearOp& op_;
  LinearEpilogue epilogue_;
};

}  // namespace

std::string LinearEpilogue::name() const {
  return std::string(addend ? " + residual" : "") + (bias ? " + bias" : "") +
         (relu ? " + relu" : "");
}

Array LinearEpilogue::applied_to(const Array& y) const {
  Array sums = widened(y);
  if (addend) sums = sums + Array(addend, DType::float32, y.shape());
  if (bias) sums = sums + bias;
  if (relu) sums = map(sums, [](Expr value) { return larger(value, 0); });
  if (std::isfinite(ceiling)) {
    sums = map(sums, [most = ceiling](Expr value) { return smaller(value, most); });
  }
  return cast(sums, y.dtype());
}

std::optional<Affine> affine_in(Expr value, Expr load, bool adds_fills) {
  value = beneath_rounding(value, load);
  if (value == load) return Affine();
  const Code code = value.made().code;
  if (code == Code::select && adds_fills) return with_fill_added(value, load);
  if (code < Code::add || code > Code::divide || value.type() != Number::f32) return std::nullopt;
  const bool is_first = is_made_from(value.a(), load);
  const bool commutes = code == Code::add || code == Code::multiply;
  if (is_first == is_made_from(value.b(), load) || !(is_first || commutes)) return std::nullopt;
  const std::optional<Affine> inner = affine_in(is_first ? value.a() : value.b(), load, adds_fills);
  if (!inner) return std::nullopt;
  return combined(code, *inner, is_first ? value.b() : value.a());
}

std::optional<double> scalar_of(const Sketch& sketch, Expr value) {
  if (!sketch.is_constant(value) || std::ranges::count(sketch.axes_of(value), true) > 0) {
    return std::nullopt;
  }
  return reals_of(sketch.array(value, DType::float32)).front();
}

Array PendingLinear::absorb(const Sketch& reader, Expr load) const {
  const Memory& own = *reader.memory_of(load);
  if (!own.may_hold(reader.dtype()) || reader.has_checks() ||
      beneath_rounding(reader.value(), load) == load) {
    return {};
  }
  const std::optional<LinearEpilogue> epilogue =
      EpilogueReader(reader, load, op_, epilogue_).read();
  if (!epilogue) return {};
  const SharedMemory both =
      defer(own.stage(), own.form, std::make_shared<PendingLinear>(op_, *epilogue));
  if (std::optional<View> view = reader.view_at(load)) {
    view->memory = both;
    return view->array(reader.dtype(), reader.shape());
  }
  return pick({both, reader.dtype(), {own.form.size}},
              reader.array(load.a(), DType::int64, reader.shape(), reader.place().axes));
}

}  // namespace vicinal::imported
