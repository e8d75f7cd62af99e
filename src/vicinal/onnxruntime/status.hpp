#pragma once

#include <onnxruntime_cxx_api.h>

#include "vicinal/core/error.hpp"

namespace vicinal::ort {

/// What `action` throws, as the C interface takes it; or null.
template <class Action>
OrtStatus* status_of(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const InputError& error) {
    return Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

}  // namespace vicinal::ort
