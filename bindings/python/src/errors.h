/* Exceptions, and the Python modules that the C++ code calls. */
#ifndef WEIR_PYTHON_ERRORS_H
#define WEIR_PYTHON_ERRORS_H

#include <nanobind/nanobind.h>
#include <weir/weir.h>

#include <new>
#include <string>

namespace weir
{

namespace nb = nanobind;
using namespace nb::literals;

/* The format is that of PyErr_Format. */
template <typename... Values>
[[noreturn]] void fail(PyObject *type, const char *format, Values... values)
{
    PyErr_Format(type, format, values...);
    throw nb::python_error();
}

/* The class of exception for a status. */
PyObject *error_of(weir_status_t status);

/* What a C call returned. The text is copied, as Python code may call Weir before it is raised. */
struct Outcome {
    explicit Outcome(weir_status_t returned);
    void raise_if_failed() const;

    weir_status_t status;
    std::string text;
};

/* A value that is never destroyed, as the process outlives its interpreter. */
template <typename Value> Value &forever() noexcept
{
    return *new (std::nothrow) Value();
}

} // namespace weir

#endif
