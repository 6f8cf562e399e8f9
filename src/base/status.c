#include "base/status.h"

#include "base/log.h"
#include "base/sizes.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[WEIR_ERROR_TEXT_BYTES];

const char *weir_status_string(weir_status_t status)
{
    static const char *const texts[] = {
        [WEIR_OK] = "success",
        [WEIR_ERR_ARGUMENT] = "invalid argument",
        [WEIR_ERR_TRUNCATED] = "message truncated",
        [WEIR_ERR_ABORTED] = "communicator aborted",
        [WEIR_ERR_STATE] = "call not allowed now",
        [WEIR_ERR_UNSUPPORTED] = "not supported",
        [WEIR_ERR_LIMIT] = "limit reached",
        [WEIR_ERR_SETTING] = "invalid setting",
        [WEIR_ERR_NO_MEMORY] = "out of memory",
        [WEIR_ERR_SYSTEM] = "system call failed",
        [WEIR_ERR_MPI] = "MPI call failed",
        [WEIR_ERR_CUDA] = "CUDA call failed",
        [WEIR_ERR_TIMEOUT] = "timed out",
    };
    return (size_t)status < WEIR_COUNT_OF(texts) ? texts[status] : "unknown status";
}

const char *weir_last_error(void)
{
    return last_error;
}

const char *weir_version(void)
{
    return WEIR_VERSION_STRING;
}

void weir_describe_failure(const char *format, ...)
{
    char text[WEIR_ERROR_TEXT_BYTES]; /* the arguments may include last_error itself */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
    weir_log(WEIR_LOG_DEBUG, "%s", text);
}

weir_status_t weir_fail_system(const char *what, int error_number)
{
    char buffer[128];
    return weir_fail(WEIR_ERR_SYSTEM, "%s: %s", what,
                     strerror_r(error_number, buffer, sizeof buffer));
}

void weir_error_keep(weir_error_t *kept, weir_status_t status)
{
    if (kept->status != WEIR_OK || status == WEIR_OK)
        return;
    kept->status = status;
    memcpy(kept->text, last_error, sizeof kept->text);
}

weir_status_t weir_error_raise(const weir_error_t *kept)
{
    if (kept->status != WEIR_OK)
        memcpy(last_error, kept->text, sizeof last_error);
    return kept->status;
}

weir_status_t weir_error_take(weir_error_t *kept)
{
    weir_status_t status = weir_error_raise(kept);
    kept->status = WEIR_OK;
    return status;
}
