// What the library throws. A message is one sentence: where, the cause, and the way out.
#pragma once

#include <exception>
#include <stdexcept>

namespace vicinal {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller's file, option or argument is at fault.
class InputError : public Error {
 public:
  using Error::Error;
};

/// An id names no node.
class RangeError : public InputError {
 public:
  using InputError::InputError;
};

/// The job does not fit in the memory of the host or of the device.
class MemoryError : public Error {
 public:
  using Error::Error;
};

/// What `action` throws, if anything, for another thread or a later time.
template <class Action>
std::exception_ptr attempt(const Action& action) {
  try {
    action();
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace vicinal
