// The rows of contiguous host tensors, whatever their type.
#pragma once

#include "vicinal/comm/communicator.hpp"

namespace vicinal {

Index row_bytes(const Tensor& tensor);

/// A new tensor like this one, with another number of rows.
Tensor with_rows(const Tensor& like, Index rows);

/// A copy of the rows that the int32 `rows` lists.
Tensor take_rows(const Tensor& whole, const Tensor& rows);

/// On rank 0 all ranks' rows, one rank after another; elsewhere nothing.
Tensor stack_rows(Communicator& communicator, const Tensor& mine);

}  // namespace vicinal
