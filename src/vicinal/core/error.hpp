// What the library throws. A message is one sentence: where, the cause, and the way out.
#pragma once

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

}  // namespace vicinal
