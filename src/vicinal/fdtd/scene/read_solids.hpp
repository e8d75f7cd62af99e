// The part of a scene's JSON that describes its structure.
#pragma once

#include "vicinal/fdtd/scene/materials.hpp"
#include "vicinal/fdtd/scene/read.hpp"

namespace vicinal::fdtd {

inline constexpr std::array<std::string_view, 3> axis_names{"x", "y", "z"};

/// By `center` and `size`. Without a size it is endless, as it always is along a flat axis.
Region read_region(const Entry& entry, const Vector& domain);

std::vector<Solid> read_solids(const std::vector<Entry>& entries, const Vector& domain,
                               const SceneFiles& files, MaterialReader& materials);

}  // namespace vicinal::fdtd
