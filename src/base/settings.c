#include "base/settings.h"

#include "base/log.h"
#include "base/sizes.h"

#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

typedef struct setting {
    const char *name;
    const char *fallback;
    bool (*parse)(const struct setting *setting, const char *text);
    const char *values; /* for a choice, its words in order, between bars */
    uint64_t *value;
    const char *help;
} setting_t;

weir_settings_t weir_settings;

static bool parse_choice(const setting_t *setting, const char *text)
{
    const char *word = setting->values;
    for (uint64_t index = 0; *word; index++) {
        size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncasecmp(word, text, length) == 0) {
            *setting->value = index;
            return true;
        }
        word += length + (word[length] == '|');
    }
    return false;
}

/* Returns what follows the digits, or NULL if there are none or too many. */
static const char *parse_digits(const char *text, uint64_t *value)
{
    char *rest = NULL;
    errno = 0;
    *value = strtoull(text, &rest, 10);
    return isdigit((unsigned char)*text) && errno == 0 ? rest : NULL;
}

static bool parse_number(const setting_t *setting, const char *text)
{
    const char *rest = parse_digits(text, setting->value);
    return rest && !*rest;
}

static bool parse_bytes(const setting_t *setting, const char *text)
{
    static const char units[] = "KMG";
    const char *rest = parse_digits(text, setting->value);
    if (!rest || !*rest)
        return rest != NULL;
    const char *unit = strchr(units, toupper((unsigned char)*rest));
    return unit && !rest[1] &&
           !__builtin_mul_overflow(*setting->value, WEIR_KIB << 10 * (unit - units),
                                   setting->value);
}

static bool parse_profile_file(const setting_t *setting, const char *text)
{
    (void)setting;
    weir_settings.profile_file = *text ? strdup(text) : NULL;
    return !*text || weir_settings.profile_file;
}

#define NUMBER parse_number, "a whole number"
#define BYTES parse_bytes, "a number of bytes, which K, M or G may follow"

static const setting_t settings[] = {
    {"WEIR_LOG", "warn", parse_choice, "none|warn|info|debug", &weir_settings.log,
     "what is written to standard error"},
    {"WEIR_STALL_SECONDS", "60", NUMBER, &weir_settings.stall_seconds,
     "explain a wait that has made no progress for this long; 0 is never"},
    {"WEIR_TIMEOUT", "0", NUMBER, &weir_settings.timeout,
     "seconds without progress after which a wait aborts its communicator; 0 is never"},
    {"WEIR_RANKS_PER_NODE", "0", NUMBER, &weir_settings.ranks_per_node,
     "treat each run of this many world ranks as a node of its own; 0 keeps the real nodes"},
    {"WEIR_NET", "mpi", parse_choice, WEIR_TRANSPORTS, &weir_settings.net,
     "the transport between nodes; all ranks must agree"},
    {"WEIR_THREAD_MULTIPLE", "0", parse_choice, "0|1", &weir_settings.thread_multiple,
     "have a plain MPI_Init give MPI_THREAD_MULTIPLE, if the program links libweir"},
    {"WEIR_GPUDIRECT", "0", parse_choice, "0|1", &weir_settings.gpudirect,
     "let the adapter read and write GPU memory between nodes, if a trial shows that it can"},
    {"WEIR_DOORBELL", "0", parse_choice, "0|1", &weir_settings.doorbell,
     "let the GPU post the puts of plans and windows between nodes itself, where UCX can"},
    {"WEIR_CUDA_AWARE_MPI", "0", parse_choice, "0|1", &weir_settings.cuda_aware_mpi,
     "pass GPU pointers straight to the MPI between nodes; for WEIR_NOW alone"},
    {"WEIR_IPC", "1", parse_choice, "0|1", &weir_settings.ipc,
     "use CUDA IPC in a node; with 0, GPU data goes through host memory"},
    {"WEIR_IPC_CACHE", "0", BYTES, &weir_settings.ipc_cache,
     "most bytes of GPU memory that are registered unasked; for programs that never free"},
    {"WEIR_SINGLE_COPY_MIN", "32K", BYTES, &weir_settings.single_copy_min,
     "smallest transfer from registered memory that takes a single copy"},
    {"WEIR_GPU_WAIT", "auto", parse_choice, "auto|kernel|stream", &weir_settings.gpu_wait,
     "wait in a kernel or in the stream; auto takes stream if ranks share a GPU without MPS"},
    {"WEIR_MPI", "auto", parse_choice, "auto|always|never", &weir_settings.mpi,
     "whether libweir-mpi sends through Weir; auto does so if some rank has a GPU"},
    {"WEIR_PROFILE", "off", parse_choice, "off|summary|all", &weir_settings.profile,
     "print a profile when the job ends; all adds a block for each rank"},
    {"WEIR_PROFILE_FILE", "", parse_profile_file, "a path", NULL, "write the profile there as CSV"},
    {"WEIR_ALLGATHER", "auto", parse_choice, "auto|ring|recursive-doubling|bruck|direct",
     &weir_settings.allgather, "the algorithm of weir_allgather; any but auto is run by the CPU"},
    {"WEIR_ALLREDUCE", "auto", parse_choice,
     "auto|ring|recursive-doubling|direct|two-phase|halving-doubling", &weir_settings.allreduce,
     "the algorithm of weir_allreduce; any but auto is run by the CPU"},
    {"WEIR_BROADCAST", "auto", parse_choice, "auto|binomial|pipeline|direct|binary-tree",
     &weir_settings.broadcast, "the algorithm of weir_broadcast; any but auto is run by the CPU"},
    {"WEIR_GPU", "0", NUMBER, &weir_settings.gpu,
     "for the program: the CUDA device that weir-run chose for this rank"},
};

static weir_error_t outcome;

static weir_status_t set(const setting_t *setting, const char *text)
{
    if (!text || !*text)
        text = setting->fallback;
    if (setting->parse(setting, text))
        return WEIR_OK;
    return weir_fail(WEIR_ERR_SETTING, "%s=%s: expected %s (%s)", setting->name, text,
                     setting->values, setting->help);
}

static const setting_t *find(const char *name, size_t length)
{
    for (size_t i = 0; i < WEIR_COUNT_OF(settings); i++)
        if (strlen(settings[i].name) == length && strncmp(settings[i].name, name, length) == 0)
            return &settings[i];
    return NULL;
}

weir_status_t weir_setting_change(const char *name, const char *text)
{
    return set(find(name, strlen(name)), text);
}

static void warn_of_misspelt_names(void)
{
    for (char **entry = environ; *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        if (strncmp(*entry, "WEIR_", strlen("WEIR_")) == 0 && !find(*entry, length))
            weir_log(WEIR_LOG_WARN, "%.*s is not a setting of Weir, and is ignored", (int)length,
                     *entry);
    }
}

static void load(void)
{
    for (size_t i = 0; i < WEIR_COUNT_OF(settings); i++)
        weir_error_keep(&outcome, set(&settings[i], getenv(settings[i].name)));
    if (outcome.status != WEIR_OK)
        return;
    weir_settings.keeps_net_slots = weir_settings.gpudirect;
    weir_log_set_level((weir_log_level_t)weir_settings.log);
    warn_of_misspelt_names();
}

weir_status_t weir_settings_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return weir_error_raise(&outcome);
}

bool weir_setting_describe(size_t index, weir_setting_text_t *text)
{
    if (index >= WEIR_COUNT_OF(settings))
        return false;
    const setting_t *found = &settings[index];
    *text = (weir_setting_text_t){found->name, found->fallback, found->values, found->help};
    return true;
}
