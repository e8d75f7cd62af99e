// Scenes from JSON. docs/fdtd.md lists the keys.
#pragma once

#include <functional>

#include "vicinal/fdtd/scene/scene.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal::fdtd {

using Polygons = std::vector<std::vector<std::array<double, 2>>>;

/// Reads what a scene names.
struct SceneFiles {
  /// Contiguous float32 in host memory.
  std::function<Tensor(const std::string& name)> array;
  /// A layer and data type of a GDSII file, in micrometres. An empty `cell` is the only top one.
  /// The Python package has this.
  std::function<Polygons(const Path& file, const std::string& cell, std::array<Index, 2> layer)>
      layer = {};
};

/// Throws an InputError that names the key at fault.
Scene parse_scene(std::string_view json, const SceneFiles& files);

/// Its files are named from its own folder, and all that are read are added to `read`.
Scene read_scene(const Path& path, std::vector<Path>& read,
                 const decltype(SceneFiles::layer)& read_layer = {});

}  // namespace vicinal::fdtd
