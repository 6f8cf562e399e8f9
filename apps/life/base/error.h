/* The text of the last error. team.h brings it to the user. */
#ifndef LIFE_ERROR_H
#define LIFE_ERROR_H

#include <stdbool.h>

/* Records the text of an error. Its arguments may include error_text(). */
void error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *error_text(void);

/* For `return FAIL(...)` in a function that returns whether it succeeded. */
#define FAIL(...) (error_set(__VA_ARGS__), false)

#endif
