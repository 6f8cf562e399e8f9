#include "errors.h"

namespace weir
{

PyObject *error_of(weir_status_t status)
{
    const nb::object classes = nb::module_::import_("weir._errors").attr("BY_STATUS");
    return nb::object(classes[nb::int_(static_cast<int>(status))]).ptr();
}

Outcome::Outcome(weir_status_t returned) : status(returned)
{
    if (status != WEIR_OK)
        text = weir_last_error();
}

void Outcome::raise_if_failed() const
{
    if (status == WEIR_OK)
        return;
    if (PyErr_CheckSignals()) /* Ctrl-C may be the cause */
        throw nb::python_error();
    fail(error_of(status), "%s", text.c_str());
}

} // namespace weir
