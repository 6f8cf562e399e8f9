#include "lines.h"

#include "complain.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char byte_order_mark[] = "\xEF\xBB\xBF";

static words_t split_line(const char *text)
{
    words_t pieces = words_split(text_format("%.*s", (int)strcspn(text, "#"), text), " \t\r\n");
    words_t words = {0};
    for (int i = 0; i < pieces.count; i++) {
        const char *piece = pieces.items[i];
        const char **last = words.count ? &words.items[words.count - 1] : NULL;
        if (last && (*piece == '=' || (*last)[strlen(*last) - 1] == '='))
            *last = text_format("%s%s", *last, piece);
        else
            words_add(&words, piece);
    }
    return words;
}

void lines_read(const char *path, void (*take)(const line_t *line, void *context), void *context)
{
    FILE *file = fopen(path, "re");
    if (!file)
        fail(EXIT_USAGE, "cannot read '%s': %m", path);
    static char *text;
    static size_t capacity;
    ssize_t length = 0;
    for (int number = 1; (length = getline(&text, &capacity, file)) >= 0; number++) {
        line_t line = {.origin = text_format("%s:%d", path, number)};
        if (strlen(text) != (size_t)length)
            fail(EXIT_USAGE, "%s: this is not plain text: save it as UTF-8", line.origin);
        if (strcspn(text, "\r") + strspn(strchrnul(text, '\r'), "\r\n") < (size_t)length)
            fail(EXIT_USAGE, "%s: lines must end with LF or CRLF, not CR alone", line.origin);
        size_t skipped = text_starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0;
        line.words = split_line(text + skipped);
        if (line.words.count > 0)
            take(&line, context);
    }
    if (ferror(file) || fclose(file) != 0)
        fail(EXIT_USAGE, "cannot read '%s': %m", path);
}

const char *lines_value(const char *word, const char *key)
{
    size_t length = strlen(key);
    return strncasecmp(word, key, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}
