/* Memory and words for short-lived programs. What is allocated lasts until the exit. */
#ifndef TOOLS_TEXT_H
#define TOOLS_TEXT_H

#include <hwloc.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

void *allocate_zeros(size_t count, size_t size) __attribute__((returns_nonnull));
char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Such as 0-3,8. */
char *text_of_set(hwloc_const_bitmap_t set);

/* The value of a text of digits alone, or -1. */
int text_to_number(const char *text);

bool text_starts_with(const char *text, const char *prefix);

/* A list that ends with NULL once it has a word. */
typedef struct {
    const char **items;
    int count;
} words_t;

void words_add(words_t *words, const char *word);
void words_extend(words_t *words, const words_t *more);
words_t words_split(const char *text, const char *separators);
char *words_join(const words_t *words, const char *separator);

#endif
