// The functions of an ArrowModule.
#pragma once

#include "vicinal/io/typed_table.hpp"

namespace vicinal::arrow_module {

std::unique_ptr<TypedSource> open(const char* path, TypedFormat format);

void write(TypedFormat format, Index rows, const std::vector<OutputColumn>& columns,
           const std::function<void(std::string_view)>& sink);

}  // namespace vicinal::arrow_module
