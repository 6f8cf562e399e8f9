#include "text.h"

#include "complain.h"

#include <ctype.h>
#include <limits.h>
#include <obstack.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

static struct obstack *memory(void)
{
    static struct obstack stack;
    if (!stack.chunk)
        obstack_init(&stack);
    return &stack;
}

static char *finish_text(void)
{
    obstack_1grow(memory(), '\0');
    return obstack_finish(memory());
}

void *allocate_zeros(size_t count, size_t size)
{
    bool fits = !size || count <= INT_MAX / size;
    void *block = fits ? obstack_alloc(memory(), (int)(count * size)) : NULL;
    if (!block)
        fail(EXIT_FAILURE, "out of memory");
    return memset(block, 0, count * size);
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    obstack_vprintf(memory(), format, arguments);
    va_end(arguments);
    return finish_text();
}

char *text_of_set(hwloc_const_bitmap_t set)
{
    size_t size = (size_t)hwloc_bitmap_list_snprintf(NULL, 0, set) + 1;
    char *text = allocate_zeros(size, 1);
    hwloc_bitmap_list_snprintf(text, size, set);
    return text;
}

int text_to_number(const char *text)
{
    if (!text || !isdigit((unsigned char)*text))
        return -1;
    char *rest = NULL;
    long long number = strtoll(text, &rest, 10);
    return *rest || number > INT_MAX ? -1 : (int)number;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

void words_add(words_t *words, const char *word)
{
    /* The capacity is the least power of two that holds the words and the NULL. */
    size_t used = (size_t)words->count + 1;
    if ((used & (used - 1)) == 0) {
        const char **items = allocate_zeros(2 * used, sizeof *items);
        for (int i = 0; i < words->count; i++)
            items[i] = words->items[i];
        words->items = items;
    }
    words->items[words->count++] = word;
}

void words_extend(words_t *words, const words_t *more)
{
    for (int i = 0; i < more->count; i++)
        words_add(words, more->items[i]);
}

words_t words_split(const char *text, const char *separators)
{
    words_t words = {0};
    for (char *rest = text_format("%s", text); rest;) {
        const char *word = strsep(&rest, separators);
        if (*word)
            words_add(&words, word);
    }
    return words;
}

char *words_join(const words_t *words, const char *separator)
{
    for (int i = 0; i < words->count; i++)
        obstack_printf(memory(), "%s%s", i ? separator : "", words->items[i]);
    return finish_text();
}
