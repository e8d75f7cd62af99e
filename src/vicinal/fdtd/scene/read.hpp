// Scenes from JSON. docs/fdtd.md lists the keys.
#pragma once

#include <functional>

#include "vicinal/fdtd/scene/scene.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal::fdtd {

/// Gives the array that a scene names, as contiguous float32 in host memory.
using ArrayFinder = std::function<Tensor(const std::string& name)>;

/// Throws an InputError that names the key at fault.
Scene parse_scene(std::string_view json, const ArrayFinder& find_array);

/// Its arrays are .npy files, named from its own folder. All the files read are added to `files`.
Scene read_scene(const Path& path, std::vector<Path>& files);

}  // namespace vicinal::fdtd
