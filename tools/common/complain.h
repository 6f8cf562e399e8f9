/* What a program says on standard error, and its status. */
#ifndef TOOLS_COMPLAIN_H
#define TOOLS_COMPLAIN_H

#include <stdarg.h>

enum { EXIT_USAGE = 2, EXIT_SIGNALLED = 128 };

/* One line after the program's name, in one write, so that the lines of ranks do not mix. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
void vcomplain(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* Complains, and ends this process. */
_Noreturn void fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The status for a program that has printed all that it had to. */
int finish_output(void);

#endif
