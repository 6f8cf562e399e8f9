#include "hosts.h"

#include "complain.h"
#include "lines.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

enum { SLOTS_MAX = 1 << 16 };

static int parse_slots(const char *origin, const char *text)
{
    int slots = text_to_number(text);
    if (slots < 1 || slots > SLOTS_MAX)
        fail(EXIT_USAGE, "%s: '%s' is not a number of slots, from 1 to %d", origin, text,
             SLOTS_MAX);
    return slots;
}

/* A name goes to ssh and into a list, so it must pass neither for an option nor for two names. */
static void add_host(hosts_t *hosts, const char *origin, const char *word, int slots)
{
    const char *colon = strchr(word, ':');
    const char *name = text_format("%.*s", (int)strcspn(word, ":"), word);
    if (fnmatch("[[:alnum:]_]*([[:alnum:]_.@-])", name, FNM_EXTMATCH) != 0)
        fail(EXIT_USAGE, "%s: '%s' is not a host name", origin, name);
    if (colon && slots)
        fail(EXIT_USAGE, "%s: the slots are given twice", origin);
    host_t **link = &hosts->first;
    while (*link && strcasecmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = allocate_zeros(1, sizeof **link);
        (*link)->name = name;
    }
    if (colon || slots)
        (*link)->slots += colon ? parse_slots(origin, colon + 1) : slots;
    else
        (*link)->mentions++;
}

static void add_line(const line_t *line, void *hosts)
{
    int slots = 0;
    int most = 0;
    for (int i = 1; i < line->words.count; i++) {
        const char *word = line->words.items[i];
        const char *value = NULL;
        if ((value = lines_value(word, "slots")))
            slots = parse_slots(line->origin, value);
        else if ((value = lines_value(word, "max_slots") ?: lines_value(word, "max-slots")))
            most = parse_slots(line->origin, value);
        else
            fail(EXIT_USAGE, "%s: unexpected '%s': write one host a line, as 'NAME slots=N'",
                 line->origin, word);
    }
    add_host(hosts, line->origin, line->words.items[0], slots ? slots : most);
}

/* Where a list repeats a name, as PBS does, each mention is a slot. */
static void count_mentions_as_slots(hosts_t *hosts)
{
    bool repeats = false;
    for (const host_t *host = hosts->first; host; host = host->next)
        repeats |= host->mentions + (host->slots > 0) > 1;
    for (host_t *host = hosts->first; repeats && host; host = host->next)
        host->slots += host->mentions;
}

static void read_hosts(const options_t *options, hosts_t *hosts)
{
    words_t names = words_split(options->hosts ? options->hosts : "", ", ");
    for (int i = 0; i < names.count; i++)
        add_host(hosts, "--hosts", names.items[i], 0);
    if (options->hostfile)
        lines_read(options->hostfile, add_line, hosts);
    if (!hosts->first && (options->hosts || options->hostfile))
        fail(EXIT_USAGE, "%s names no host", options->hosts ? "--hosts" : options->hostfile);
    count_mentions_as_slots(hosts);
}

/* Slots fill in order, and the hosts without any share what is left evenly. */
static void share_out(hosts_t *hosts, int open_hosts)
{
    int left = hosts->ranks;
    for (host_t *host = hosts->first; host; host = host->next) {
        host->ranks = MIN(host->slots, left);
        left -= host->ranks;
    }
    for (host_t **link = &hosts->first; *link;) {
        host_t *host = *link;
        if (!host->slots && open_hosts > 0) {
            host->ranks = howmany(left, open_hosts);
            left -= host->ranks;
            open_hosts--;
        }
        if (host->ranks)
            link = &host->next;
        else
            *link = host->next;
    }
}

hosts_t hosts_plan(const options_t *options)
{
    hosts_t hosts = {.ranks = options->ranks};
    read_hosts(options, &hosts);
    int slots = 0;
    int open_hosts = 0;
    for (const host_t *host = hosts.first; host; host = host->next) {
        slots += host->slots;
        open_hosts += !host->slots;
    }
    if (!hosts.ranks)
        hosts.ranks = hosts.first ? slots + open_hosts : text_to_number(getenv("SLURM_NTASKS"));
    if (hosts.ranks < 1)
        fail(EXIT_USAGE, "give the number of ranks with -n");
    if (hosts.first && !open_hosts && hosts.ranks > slots)
        fail(EXIT_USAGE, "%d ranks do not fit the hosts' %d slots", hosts.ranks, slots);
    share_out(&hosts, open_hosts);
    return hosts;
}
