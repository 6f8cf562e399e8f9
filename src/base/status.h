/* Error texts: one for each thread, and weir_error_t for errors that are reported later. */
#ifndef WEIR_BASE_STATUS_H
#define WEIR_BASE_STATUS_H

#include <weir/weir.h>

#define WEIR_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define WEIR_TRY(call)                                                                             \
    do {                                                                                           \
        weir_status_t tried_ = (call);                                                             \
        if (tried_ != WEIR_OK)                                                                     \
            return tried_;                                                                         \
    } while (0)

enum { WEIR_ERROR_TEXT_BYTES = 400 };

typedef struct {
    weir_status_t status;
    char text[WEIR_ERROR_TEXT_BYTES];
} weir_error_t;

void weir_describe_failure(const char *format, ...) WEIR_PRINTF(1);

/* Sets this thread's text and yields `status`. A macro, so that analysers see the status. */
#define weir_fail(status, ...) (weir_describe_failure(__VA_ARGS__), (status))

#define weir_fail_memory(what) weir_fail(WEIR_ERR_NO_MEMORY, "out of memory for %s", what)

#define WEIR_REQUIRE_POINTER(name)                                                                 \
    do {                                                                                           \
        if (!(name))                                                                               \
            return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is NULL", __func__, #name);                \
    } while (0)

/* WEIR_ERR_SYSTEM, with the text of `error_number`. */
weir_status_t weir_fail_system(const char *what, int error_number);

/* Stores `status` and this thread's text, unless *kept holds an earlier error. */
void weir_error_keep(weir_error_t *kept, weir_status_t status);

/* Makes the kept error this thread's, and returns its status. */
weir_status_t weir_error_raise(const weir_error_t *kept);

/* Likewise, and clears *kept. */
weir_status_t weir_error_take(weir_error_t *kept);

#endif
