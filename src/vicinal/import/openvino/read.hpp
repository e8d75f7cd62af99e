#pragma once

#include "vicinal/import/network.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal::imported::openvino {

inline constexpr Index last_opset = 17;

/// From its .xml file. Throws an InputError if that or the .bin is damaged. What Vicinal lacks is
/// only listed.
ModelFile read_ir(const MappedFile& file);
/// The same from the bytes of the two files, of which it keeps none.
ModelFile read_ir(std::string_view layers, Storage weights);

}  // namespace vicinal::imported::openvino
