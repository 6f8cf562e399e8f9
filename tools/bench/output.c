#include "output.h"

#include "complain.h"
#include "console.h"
#include "require_memory.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static struct {
    const char *path;
    const char *header; /* NULL once it is written */
    FILE *file;
    bool has_failed;
} csv;

static struct {
    FILE *file;
    char *text;
    size_t length;
} draft;

static int own_rank;
static bool has_terminal;
static bool shows_progress;

static void refuse_csv(void)
{
    if (!csv.has_failed)
        complain("--csv: cannot write '%s': %m", csv.path);
    csv.has_failed = true;
}

bool output_is_sound(void)
{
    return !csv.has_failed;
}

bool output_open(const char *csv_path, const char *csv_header)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    has_terminal = own_rank == 0 && stderr_reaches_terminal();
    csv.path = csv_path;
    csv.header = csv_header;
    if (own_rank == 0 && csv_path) {
        csv.file = fopen(csv_path, "ae");
        if (!csv.file)
            refuse_csv();
    }
    return output_is_sound();
}

static bool drop_old_content(FILE *file)
{
    struct stat status;
    return fstat(fileno(file), &status) == 0 &&
           (is_own_output(csv.path) || !S_ISREG(status.st_mode) || ftruncate(fileno(file), 0) == 0);
}

static void write_csv(const char *rows)
{
    if (csv.header && (!drop_old_content(csv.file) || fputs(csv.header, csv.file) == EOF))
        refuse_csv();
    csv.header = NULL;
    if (fputs(rows, csv.file) == EOF || fflush(csv.file) != 0)
        refuse_csv();
}

/* A launcher keeps no order between two streams, so the cursor goes back at once. */
static void show_progress(const char *text)
{
    if (has_terminal && (shows_progress || *text))
        fprintf(stderr, "\033[K%s\r", text);
    shows_progress = *text;
}

static void write_here(destination_t destination, const char *text)
{
    if (destination == TO_CSV && csv.file)
        write_csv(text);
    if (destination != TO_CSV)
        show_progress(destination == TO_PROGRESS ? text : "");
    if (destination == TO_TABLE)
        fputs(text, stdout);
    fflush(stdout);
}

bool output_close(void)
{
    write_here(TO_PROGRESS, "");
    if (csv.file && fclose(csv.file) != 0)
        refuse_csv();
    return output_is_sound();
}

FILE *output_begin(void)
{
    draft.file = require_memory(open_memstream(&draft.text, &draft.length));
    return draft.file;
}

/* The send is synchronous, so rank 0 has the text before the sender arrives. */
void output_end(destination_t destination)
{
    require_memory(fclose(draft.file) == 0 ? draft.text : NULL);
    if (own_rank == 0)
        write_here(destination, draft.text);
    else
        MPI_Ssend(draft.text, (int)draft.length + 1, MPI_CHAR, 0, (int)destination, MPI_COMM_WORLD);
    free(draft.text);
}

void output_print(destination_t destination, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(output_begin(), format, arguments);
    va_end(arguments);
    output_end(destination);
}

static bool serve_one(void)
{
    int has_come = 0;
    int length = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &has_come, &status);
    if (!has_come)
        return false;
    MPI_Get_count(&status, MPI_CHAR, &length);
    char *text = require_memory(malloc((size_t)length));
    MPI_Recv(text, length, MPI_CHAR, status.MPI_SOURCE, status.MPI_TAG, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    write_here((destination_t)status.MPI_TAG, text);
    free(text);
    return true;
}

void output_serve_until_all_arrive(void)
{
    MPI_Request barrier = MPI_REQUEST_NULL;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int is_over = 0; !is_over; MPI_Test(&barrier, &is_over, MPI_STATUS_IGNORE))
        if (!serve_one())
            nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
}
