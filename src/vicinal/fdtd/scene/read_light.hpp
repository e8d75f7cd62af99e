// The part of a scene's JSON that describes its sources, ports and monitors.
#pragma once

#include "vicinal/fdtd/scene/read_solids.hpp"

namespace vicinal::fdtd {

/// Into a scene that has all the rest. A port or a mode source also gives an emitter of no
/// amplitude, whose pulse its currents will follow.
void read_light(const Entry& root, const SceneFiles& files, Scene& scene);

}  // namespace vicinal::fdtd
