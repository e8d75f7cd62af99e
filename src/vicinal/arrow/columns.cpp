#include "vicinal/arrow/columns.hpp"

#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>

#include "vicinal/arrow/status.hpp"

namespace vicinal::arrow_module {
namespace {

using Type = TypedColumn::Type;
using Meaning = TypedColumn::Meaning;
using DataType = std::shared_ptr<arrow::DataType>;

/// What Arrow is to cast it to.
std::pair<Type, DataType> target_of(const DataType& type) {
  const arrow::Type::type id = type->id();
  // The largest of these fit no int64, and as doubles two ids would be one.
  if (id == arrow::Type::UINT64 || arrow::is_decimal(id)) return {Type::text, arrow::large_utf8()};
  if (arrow::is_integer(id) || id == arrow::Type::BOOL || id == arrow::Type::DURATION) {
    return {Type::whole, arrow::int64()};
  }
  if (arrow::is_floating(id)) return {Type::real, arrow::float64()};
  if (id == arrow::Type::TIMESTAMP || id == arrow::Type::DATE32 || id == arrow::Type::DATE64) {
    return {Type::time, arrow::timestamp(arrow::TimeUnit::MICRO)};
  }
  if (arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id) ||
      id == arrow::Type::TIME32 || id == arrow::Type::TIME64) {
    return {Type::text, arrow::large_utf8()};
  }
  const bool is_list = arrow::is_list(id);
  if (is_list && arrow::is_numeric(type->field(0)->type()->id())) {
    return {Type::vector, arrow::large_list(arrow::float32())};
  }
  return {Type::none, nullptr};
}

std::shared_ptr<arrow::Array> cast(const arrow::Array& array, const DataType& type) {
  return checked(arrow::compute::Cast(array, type, arrow::compute::CastOptions::Unsafe()));
}

}  // namespace

TypedColumn typed(std::shared_ptr<arrow::Array> array, arrow::ArrayVector& held) {
  if (const auto* extension = dynamic_cast<const arrow::ExtensionArray*>(array.get())) {
    return typed(extension->storage(), held);
  }
  if (const auto* coded = dynamic_cast<const arrow::DictionaryArray*>(array.get())) {
    const auto [type, values] = target_of(coded->dictionary()->type());
    if (type == Type::none) return {};
    const auto plain = checked(
        arrow::DictionaryArray::FromArrays(coded->indices(), cast(*coded->dictionary(), values)));
    TypedColumn column = typed(cast(*plain, values), held);
    if (type == Type::whole) column.meaning = Meaning::code;
    return column;
  }
  const auto [type, target] = target_of(array->type());
  if (type == Type::none) return {};
  const bool is_boolean = array->type_id() == arrow::Type::BOOL;
  array = held.emplace_back(cast(*array, target));
  const arrow::ArrayData& data = *array->data();
  TypedColumn column{type, array->null_bitmap_data(), array->offset(), data.GetValues<Index>(1)};
  if (is_boolean) column.meaning = Meaning::boolean;
  if (type == Type::time) column.meaning = Meaning::time;
  if (type == Type::real) column.reals = data.GetValues<double>(1);
  if (type == Type::text) column.text = data.GetValues<char>(2, 0);
  if (type != Type::vector) return column;
  const auto& list = dynamic_cast<const arrow::LargeListArray&>(*array);
  if (checked(list.Flatten())->null_count() > 0) {
    throw std::runtime_error("a vector in it lacks a number");
  }
  column.items = list.values()->data()->GetValues<float>(1);
  return column;
}

}  // namespace vicinal::arrow_module
