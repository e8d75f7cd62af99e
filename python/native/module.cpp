// vicinal._native: what the Python package is built on. python/vicinal/_native.pyi lists it.
#include <nanobind/stl/string.h>

#include "python/native/runtime.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal::python {
namespace {

/// A path in a message need not be valid UTF-8.
void raise_as(const char* name, const Error& error) {
  const nb::object text = nb::steal(PyUnicode_DecodeFSDefault(error.what()));
  nb::module_::import_("vicinal.errors").attr("raise_native")(name, text);
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    try {
      std::rethrow_exception(thrown);
    } catch (const RangeError& error) {
      raise_as("range", error);
    } catch (const InputError& error) {
      raise_as("input", error);
    } catch (const MemoryError& error) {
      raise_as("memory", error);
    } catch (const Error& error) {
      raise_as("other", error);
    }
  } catch (nb::python_error& raised) {
    raised.restore();
  }
}

}  // namespace
}  // namespace vicinal::python

NB_MODULE(_native, module) {
  using namespace vicinal::python;
  // Plans are cached for as long as their graphs live, which may be to the end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = VICINAL_VERSION;
  module.def("why_no_gpu", vicinal::why_no_gpu);
  module.def("require_device", [](const std::string& name) { vicinal::choose_device(name); });
  bind_runtime(module);
  bind_graph(module);
  bind_parts(module);
  bind_topology(module);
  bind_sampler(module);
  bind_learning(module);
  bind_models(module);
  bind_fdtd(module);
  bind_profile(module);
}
