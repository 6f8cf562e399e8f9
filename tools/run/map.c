#include "map.h"

#include "complain.h"
#include "lines.h"

#include <fnmatch.h>
#include <string.h>

#define NUMBER "[0-9]?([0-9])?([0-9])?([0-9])?([0-9])"
#define RANGE NUMBER "?(-" NUMBER ")"

static const struct {
    const char *name;
    const char *pattern;
    const char *expected;
} keys[MAP_KEY_COUNT] = {
    [MAP_GPU] = {"gpu", NUMBER, "a CUDA device number"},
    [MAP_CPUS] = {"cpus", RANGE "*(," RANGE ")", "a list of CPUs such as 0-3,8"},
    [MAP_NUMA] = {"numa", NUMBER, "a NUMA node's number"},
    [MAP_ADAPTER] = {"adapter", "+([[:alnum:]_.:,-])", "an adapter such as mlx5_0:1"},
};

static void set_value(map_rule_t *rule, const char *word)
{
    for (map_key_t key = 0; key < MAP_KEY_COUNT; key++) {
        const char *value = lines_value(word, keys[key].name);
        if (!value)
            continue;
        if (fnmatch(keys[key].pattern, value, FNM_EXTMATCH) != 0)
            fail(EXIT_USAGE, "%s: '%s' is not %s", rule->origin, value, keys[key].expected);
        rule->values[key] = value;
        return;
    }
    fail(EXIT_USAGE, "%s: '%s' is not gpu=, cpus=, numa= or adapter=", rule->origin, word);
}

static void add_rule(const line_t *line, void *context)
{
    map_rule_t **last = context;
    const char **words = line->words.items;
    if (line->words.count < 3)
        fail(EXIT_USAGE, "%s: expected HOST LOCAL_RANK KEY=VALUE..., such as '* 0 gpu=3'",
             line->origin);
    map_rule_t *rule = allocate_zeros(1, sizeof *rule);
    *rule = (map_rule_t){line->origin, words[0], text_to_number(words[1]), {NULL}, *last};
    if (rule->local_rank < 0 && strcmp(words[1], "*") != 0)
        fail(EXIT_USAGE, "%s: '%s' is not a local rank or *", line->origin, words[1]);
    for (int i = 2; i < line->words.count; i++)
        set_value(rule, words[i]);
    *last = rule;
}

const map_rule_t *map_read(const char *path)
{
    map_rule_t *last = NULL;
    if (path)
        lines_read(path, add_rule, &last);
    return last;
}

bool map_names_host(const map_rule_t *rule, const char *host)
{
    const char *short_name = text_format("%.*s", (int)strcspn(host, "."), host);
    return fnmatch(rule->host, host, FNM_CASEFOLD) == 0 ||
           fnmatch(rule->host, short_name, FNM_CASEFOLD) == 0;
}

const map_rule_t *map_find(const map_rule_t *map, const char *host, int local_rank, map_key_t key)
{
    for (const map_rule_t *rule = map; rule; rule = rule->earlier)
        if (rule->values[key] && (rule->local_rank < 0 || rule->local_rank == local_rank) &&
            map_names_host(rule, host))
            return rule;
    return NULL;
}
