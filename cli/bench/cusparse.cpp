#include "cli/bench/cusparse.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include <cusparse.h>
#include <fmt/format.h>

#include "vicinal/core/cuda.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/lazy_library.hpp"
#include "vicinal/kernels/topology/tuner.hpp"

#define VICINAL_SPARSE(function) VICINAL_LAZY("cusparse", CUSPARSE_VER_MAJOR, function)

namespace vicinal::cli {
namespace {

constexpr std::array<std::pair<const char*, cusparseSpMMAlg_t>, 3> algorithms{
    {{"DEFAULT", CUSPARSE_SPMM_ALG_DEFAULT},
     {"CSR_ALG2", CUSPARSE_SPMM_CSR_ALG2},
     {"CSR_ALG3", CUSPARSE_SPMM_CSR_ALG3}}};

void check(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  throw Error(fmt::format("cuSPARSE failed: {}", VICINAL_SPARSE(cusparseGetErrorString)(status)));
}

template <class Handle, class... Parameters>
cuda::SharedHandle<Handle> create(cusparseStatus_t (*function)(Handle*, Parameters...),
                                  auto destroy, std::type_identity_t<Parameters>... arguments) {
  Handle handle = nullptr;
  check(function(&handle, arguments...));
  return {handle, destroy};
}

auto describe(ConstMatrix matrix) {
  // The one descriptor serves for reading and for writing.
  return create(VICINAL_SPARSE(cusparseCreateDnMat), VICINAL_SPARSE(cusparseDestroyDnMat),
                matrix.rows, matrix.columns, matrix.stride, const_cast<float*>(matrix.data),
                CUDA_R_32F, CUSPARSE_ORDER_ROW);
}

}  // namespace

CusparseSum::CusparseSum(Context& context, const Graph& graph) : context_(&context) {
  const Csr& matrix = graph.incoming();
  if (graph.edges() > std::numeric_limits<NodeId>::max()) {
    throw InputError("cuSPARSE is timed with 32-bit offsets; use a graph of under 2^31 edges");
  }
  const Tensor offsets = Tensor::host(DType::int32, matrix.offsets.shape());
  std::ranges::transform(matrix.offsets.span<const Index>(), offsets.data<NodeId>(),
                         [](Index offset) { return static_cast<NodeId>(offset); });
  offsets_ = context.to_device(offsets);
  indices_ = context.to_device(matrix.indices);
  values_ = context.to_device(entry_values(matrix));
}

BaselineTime CusparseSum::fastest(ConstMatrix input, Matrix output) const {
  const auto handle = create(VICINAL_SPARSE(cusparseCreate), VICINAL_SPARSE(cusparseDestroy));
  check(VICINAL_SPARSE(cusparseSetStream)(handle.get(), cuda::stream(*context_)));
  const auto from = describe(input);
  const auto to = describe(output);
  const float one = 1;
  const float zero = 0;

  Communicator alone(*context_);
  BaselineTime best{.milliseconds = INFINITY};
  for (const auto& [name, algorithm] : algorithms) {
    // Preprocessing is kept in the descriptor, so each algorithm gets its own.
    const auto matrix =
        create(VICINAL_SPARSE(cusparseCreateCsr), VICINAL_SPARSE(cusparseDestroySpMat), output.rows,
               input.rows, indices_.size(), offsets_.data<NodeId>(), indices_.data<NodeId>(),
               values_.data<float>(), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
               CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
    const auto call = [&, chosen = algorithm](auto function, auto last) {
      check(function(handle.get(), CUSPARSE_OPERATION_NON_TRANSPOSE,
                     CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix.get(), from.get(), &zero,
                     to.get(), CUDA_R_32F, chosen, last));
    };
    std::size_t bytes = 0;
    call(VICINAL_SPARSE(cusparseSpMM_bufferSize), &bytes);
    const Storage buffer = context_->allocate(static_cast<Index>(bytes));
    call(VICINAL_SPARSE(cusparseSpMM_preprocess), buffer.data.get());
    const double time =
        measure_ms(alone, [&] { call(VICINAL_SPARSE(cusparseSpMM), buffer.data.get()); });
    if (time < best.milliseconds) best = {name, time};
  }
  return best;
}

}  // namespace vicinal::cli
