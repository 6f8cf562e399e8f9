#include "map_check.h"

#include "command.h"
#include "complain.h"
#include "machine.h"
#include "map.h"

static bool is_used(const map_rule_t *rule, const host_t *hosts)
{
    for (const host_t *host = hosts; host; host = host->next)
        if (rule->local_rank < host->ranks && map_names_host(rule, host->name))
            return true;
    return false;
}

static void check(const char *path, const host_t *hosts)
{
    const map_rule_t *first = NULL;
    int count = 0;
    for (const map_rule_t *rule = map_read(path); rule; rule = rule->earlier) {
        if (!is_used(rule, hosts)) {
            first = rule;
            count++;
        }
    }
    if (first)
        complain("%s: this line matches no rank of the job%s", first->origin,
                 count > 1 ? text_format(", nor do %d more", count - 1) : "");
}

/* Slurm has yet to share out the ranks, so any of its nodes may get them all. */
static host_t *slurm_nodes(int ranks)
{
    words_t command = words_split("scontrol show hostnames", " ");
    const char *output = NULL;
    if (!command_run(&command, "", &output))
        return NULL;
    words_t names = words_split(output, "\n");
    host_t *first = NULL;
    for (int i = 0; i < names.count; i++) {
        host_t *host = allocate_zeros(1, sizeof *host);
        *host = (host_t){.name = names.items[i], .ranks = ranks, .next = first};
        first = host;
    }
    return first;
}

void map_check_job(const options_t *options, const hosts_t *hosts)
{
    if (!options->map)
        return;
    const bool slurm_chooses = !hosts->first && getenv("SLURM_JOB_ID");
    const host_t *first = slurm_chooses ? slurm_nodes(hosts->ranks) : hosts->first;
    if (first && (first->next || options->is_dry_run))
        check(options->map, first);
    else if (options->is_dry_run && !slurm_chooses)
        map_check_here(options->map, hosts->ranks);
}

void map_check_here(const char *path, int ranks)
{
    check(path, &(host_t){.name = machine_host_name(), .ranks = ranks});
}
