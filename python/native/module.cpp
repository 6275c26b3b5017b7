#include <sennit/sennit.hpp>

#include "bindings.h"
#include "comm/failure.h"
#include "core/error.h"
#include "core/version.h"

namespace sennit::python {
namespace {

void raise_as(sennit_status status, std::string_view message) {
  // A message may quote a file's name or contents, which need not be UTF-8.
  const py::object text = py::bytes(message).attr("decode")("utf-8", "replace");
  const py::object error = py::module_::import("sennit._errors").attr("error_for")(status, text);
  py::set_error(py::type::of(error), error);
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Error& error) {
    raise_as(error.status(), error.what());
  } catch (const comm::Failure& failure) {
    raise_as(failure.status(), failure.what());
  } catch (const InputError& error) {
    raise_as(SENNIT_INVALID_ARGUMENT, error.what());
  } catch (const std::invalid_argument& error) {
    raise_as(SENNIT_INVALID_ARGUMENT, error.what());
  }
}

/// Not asking for PyBUF_FORMAT admits types that have no format, such as bfloat16.
std::uintptr_t address_of(py::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_C_CONTIGUOUS) != 0) {
    throw py::error_already_set();
  }
  const auto address = reinterpret_cast<std::uintptr_t>(view.buf);
  PyBuffer_Release(&view);
  return address;
}

}  // namespace
}  // namespace sennit::python

PYBIND11_MODULE(_native, module) {
  using namespace sennit::python;
  py::register_local_exception_translator(translate);
  module.attr("version") = sennit::version();
  module.def("address_of", address_of);
  bind_collectives(module);
  bind_planning(module);
  bind_simulation(module);
}
