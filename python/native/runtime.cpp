#include "python/native/runtime.hpp"

#include <utility>

#include <fmt/format.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "vicinal/core/error.hpp"
#include "vicinal/kernels/reduce/reduce.hpp"
#include "vicinal/kernels/topology/framework.hpp"

namespace vicinal::python {

Runtime::Runtime(std::optional<int> gpu, std::optional<nb::callable> allocate)
    : context_(on_another_thread(
          [=] { return std::make_unique<Context>(gpu ? Device::cuda(*gpu) : Device::cpu()); })) {
  context_->set_trace(shared_trace());
  if (!allocate) return;
  context_->use_allocator([this, function = *std::move(allocate)](Index bytes) {
    const nb::gil_scoped_acquire held;
    const auto memory = nb::cast<Tensor>(function(std::max<Index>(bytes, 1)));
    require_here(memory);
    if (!memory || memory.storage().bytes < bytes) throw Error("the allocator gave too little");
    return memory.storage().data;
  });
}

void Runtime::require_here(const Tensor& tensor) const {
  const Device device = context_->device();
  if (!tensor || tensor.device() == device) return;
  throw InputError(fmt::format("an array is on {}:{}, but the work is on {}:{}; move it there",
                               tensor.device().name(), tensor.device().index, device.name(),
                               device.index));
}

AnyMatrix Runtime::rows(const Tensor& tensor) const {
  require_here(tensor);
  if (tensor && tensor.rank() != 2) {
    throw InputError(fmt::format("an array of shape {} is no matrix", to_string(tensor.shape())));
  }
  return tensor.view();
}

Matrix Runtime::floats(const Tensor& tensor) const {
  require_here(tensor);
  return tensor.matrix();
}

float* Runtime::vector(const Tensor& tensor, Index size) const {
  require_here(tensor);
  if (tensor && (tensor.size() != size || !tensor.is_contiguous())) {
    throw InputError(fmt::format("an array of shape {} is not {} contiguous values",
                                 to_string(tensor.shape()), size));
  }
  return tensor.data<float>();
}

Epilogue Runtime::epilogue(const Tensor& bias, const std::optional<Finish>& finish) const {
  if (!finish) return {.bias = floats(bias)};
  const auto& [rate, array] = *finish;
  if (is_float(array.dtype())) {
    return {
        .bias = floats(bias), .gate = rows(array), .dropout = {.rate = rate, .is_in_gate = true}};
  }
  require_here(array);
  return {
      .bias = floats(bias), .relu = true, .dropout = {.rate = rate, .step = array.data<Index>()}};
}

void Runtime::multiply(Stream stream, const Tensor& left, const Tensor& right, bool turns_left,
                       bool turns_right, const Tensor& addend, const Tensor& bias,
                       const std::optional<Finish>& finish, const Tensor& output) {
  const Matmul op{.left = rows(left),
                  .right = rows(right),
                  .output = rows(output),
                  .transposes = {turns_left, turns_right},
                  .epilogue = epilogue(bias, finish),
                  .addend = rows(addend)};
  run(stream, [&] { multiply_unpadded(*context_, op); });
}

void bind_runtime(nb::module_& module) {
  using namespace nb::literals;
  struct Fingerprint {
    PendingFingerprint wait;
  };
  nb::class_<Fingerprint>(module, "Fingerprint")
      .def(
          "wait", [](const Fingerprint& self) { return self.wait(); },
          nb::call_guard<nb::gil_scoped_release>());
  nb::class_<Runtime>(module, "Runtime")
      .def(nb::init<std::optional<int>, std::optional<nb::callable>>(), "gpu"_a.none(),
           "allocate"_a = nb::none())
      .def("empty_like",
           [](Runtime& self, Stream stream, const Tensor& like) {
             return self.run(stream, [&] {
               return self.context().empty(Layout::contiguous(like.dtype(), like.shape()));
             });
           })
      .def_prop_ro("has_wgmma", [](Runtime& self) { return self.context().info().has_wgmma; })
      .def("multiply", &Runtime::multiply, "stream"_a, "left"_a, "right"_a, "turns_left"_a,
           "turns_right"_a, "addend"_a.none(), "bias"_a.none(), "finish"_a.none(), "output"_a)
      .def(
          "sum_columns",
          [](Runtime& self, Stream stream, const Tensor& rows, const Tensor& sums) {
            const ColumnSum op{{self.rows(rows)}, self.vector(sums, rows.columns())};
            self.run(stream, [&] {
              run(self.context(), op,
                  self.context().allocate(column_sum_workspace_bytes(rows.rows(), rows.columns())));
            });
          })
      .def("synchronize",
           [](Runtime& self, Stream stream) {
             self.run(stream, [&] { self.context().synchronize(); });
           })
      .def("start_fingerprint",
           [](Runtime& self, Stream stream, const Tensor& tensor) {
             return self.run(stream, [&] {
               return Fingerprint{self.fingerprinter().start(self.context(), tensor)};
             });
           })
      .def("write_fingerprint_terms",
           [](Runtime& self, Stream stream, const Tensor& tensor, const Tensor& terms) {
             self.run(stream, [&] { write_fingerprint_terms(self.context(), tensor, terms); });
           });
}

}  // namespace vicinal::python
