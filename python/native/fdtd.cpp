// fdtdz's function, for Python and for XLA.
#include <nanobind/stl/array.h>

#include "python/native/grid_run.hpp"
#include "vicinal/fdtd/fdtdz.hpp"

#if __has_include(<xla/ffi/api/c_api.h>)
#include <xla/ffi/api/c_api.h>
#endif

namespace vicinal::python {
namespace {

using FdtdzArrays = std::array<Tensor, 7>;
/// dt, source_position, pml_widths, output_steps and offset.
using FdtdzNumbers = std::array<double, 10>;

/// It leaves the result in `fields`, on the solver's device if `stays`.
GridWork fdtdz_work(const FdtdzArrays& arrays, const FdtdzNumbers& numbers, bool stays,
                    Tensor& fields) {
  const auto whole = [&](int i) { return static_cast<Index>(numbers.at(i)); };
  const auto& [epsilon, field, waveform, mask, kappa, sigma, alpha] = arrays;
  const fdtd::FdtdzArguments given{epsilon,
                                   numbers[0],
                                   field,
                                   waveform,
                                   whole(1),
                                   mask,
                                   kappa,
                                   sigma,
                                   alpha,
                                   {whole(2), whole(3)},
                                   {whole(4), whole(5), whole(6)},
                                   {whole(7), whole(8), whole(9)}};
  return [problem = fdtd::fdtdz_problem(given), stays, &fields](Communicator& communicator,
                                                                fdtd::SolveOptions options) {
    options.leaves_samples = stays;
    const Tensor mine = solve(communicator, problem, options).recordings.front();
    if (communicator.rank() == 0) fields = mine;
  };
}

#ifdef XLA_FFI_API_MAJOR

void check_xla(const XLA_FFI_Error* error) {
  if (error != nullptr) throw Error("XLA did not give fdtdz its GPU and stream");
}

Tensor buffer_of(const void* given, Device device) {
  const auto& buffer = *static_cast<const XLA_FFI_Buffer*>(given);
  const Shape shape(buffer.dims, buffer.dims + buffer.rank);
  return Tensor::borrow(buffer.data, Layout::contiguous(DType::float32, shape), device);
}

/// Its one attribute holds the numbers, and then the device's place in a list, the ranks and
/// whether the fields are in fp16.
void run_for_xla(const XLA_FFI_CallFrame& frame, bool is_on_gpu) {
  XLA_FFI_Stream_Get_Args stream{.struct_size = XLA_FFI_Stream_Get_Args_STRUCT_SIZE,
                                 .ctx = frame.ctx};
  XLA_FFI_DeviceOrdinal_Get_Args gpu{.struct_size = XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE,
                                     .ctx = frame.ctx};
  if (is_on_gpu) {
    check_xla(frame.api->XLA_FFI_Stream_Get(&stream));
    check_xla(frame.api->XLA_FFI_DeviceOrdinal_Get(&gpu));
  }
  const Device device = is_on_gpu ? Device::cuda(gpu.device_ordinal) : Device::cpu();
  Context context(device);
  const OnStream borrowed(context, stream.stream);
  const auto* given =
      static_cast<const double*>(static_cast<const XLA_FFI_Array*>(frame.attrs.attrs[0])->data);
  FdtdzNumbers numbers;
  std::copy_n(given, numbers.size(), numbers.begin());
  given += numbers.size();
  const GridRun run{std::array{"auto", "cpu", "cuda"}.at(static_cast<int>(given[0])), device.index,
                    static_cast<int>(given[1]), given[2] != 0};
  // The downloads wait for whatever is still writing ε.
  FdtdzArrays arrays;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Tensor buffer = buffer_of(frame.args.args[i], device);
    arrays.at(i) = i == 0 && run.is_on_gpu() ? buffer : context.download(buffer);
  }
  Tensor fields;
  start_on_grid_ranks(run, fdtdz_work(arrays, numbers, is_on_gpu, fields)).get();
  context.copy(buffer_of(frame.rets.rets[0], device), fields);
  context.synchronize();
}

// XLA's C++ wrapper would tie the build to one release of JAX.
template <bool IsOnGpu>
XLA_FFI_Error* handle_for_xla(XLA_FFI_CallFrame* frame) {
  if (auto* query = frame->extension_start;
      query != nullptr && query->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata& metadata = *reinterpret_cast<XLA_FFI_Metadata_Extension*>(query)->metadata;
    // The first version does not say which it is.
    const int minor = std::min(XLA_FFI_API_MINOR,
                               frame->api != nullptr ? frame->api->api_version.minor_version : 1);
    metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, minor};
    metadata.traits = 0;
    return nullptr;
  }
  try {
    run_for_xla(*frame, IsOnGpu);
    return nullptr;
  } catch (const std::exception& error) {
    XLA_FFI_Error_Create_Args failure{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, error.what(),
                                      XLA_FFI_Error_Code_INVALID_ARGUMENT};
    return frame->api->XLA_FFI_Error_Create(&failure);
  }
}

#endif

}  // namespace

void bind_fdtd(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<GridRun>(module, "GridRun")
      .def(nb::init<std::string, int, int, bool, nb::object>(), "device"_a, "gpu"_a, "ranks"_a,
           "is_half"_a, "progress"_a.none())
      .def_prop_ro("is_on_gpu", &GridRun::is_on_gpu);
  module.def("fdtdz", [](const FdtdzArrays& arrays, const FdtdzNumbers& numbers, bool stays,
                         const GridRun& run) {
    Tensor fields;
    on_grid_ranks(run, fdtdz_work(arrays, numbers, stays, fields));
    return fields;
  });
  module.def("fdtdz_handlers", [] {
    nb::dict handlers;
#ifdef XLA_FFI_API_MAJOR
    handlers["cpu"] = nb::capsule(reinterpret_cast<void*>(handle_for_xla<false>));
    handlers["CUDA"] = nb::capsule(reinterpret_cast<void*>(handle_for_xla<true>));
#endif
    return handlers;
  });
  bind_scenes(module);
}

}  // namespace vicinal::python
