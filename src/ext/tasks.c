/* Tasks run as CUDA work, so a caller that polls takes them, or else the thread for such work. */
#include "ext/ext.h"
#include "progress/progress.h"

/* How long a task that is meant for the program waits, while that sits in the MPI. */
#define PATIENCE WEIR_MILLISECOND

static weir_link_t tasks; /* the progress lock guards it */
static atomic_size_t task_count;
static _Thread_local bool is_running;

static bool may_run_here(weir_ext_task_t *task)
{
    if (!weir_thread_is_own())
        return true;
    if (!task->is_for_program && !weir_progress_is_left_to_callers())
        return true;
    if (!task->due_since)
        task->due_since = weir_now();
    return weir_progress_is_program_in_mpi() && weir_now() - task->due_since > PATIENCE;
}

static weir_ext_task_t *find_due(void)
{
    weir_list_for_each (link, &tasks) {
        weir_ext_task_t *task = weir_container_of(link, weir_ext_task_t, link);
        if (task->is_due(task) && may_run_here(task))
            return task;
    }
    return NULL;
}

static bool poll_tasks(weir_progress_cb_t *unused);
static weir_progress_cb_t cb = {.poll = poll_tasks};

static void run_due(weir_cuda_work_t *unused)
{
    (void)unused;
    if (is_running)
        return;
    is_running = true;
    for (weir_ext_task_t *task; (task = find_due());) {
        weir_list_remove(&task->link);
        if (--task_count == 0)
            weir_list_remove(&cb.link);
        weir_progress_unlock();
        task->run(task, !weir_thread_is_own());
        weir_progress_lock();
    }
    is_running = false;
}

static bool poll_tasks(weir_progress_cb_t *unused)
{
    static weir_cuda_work_t work = {.run = run_due};
    (void)unused;
    const bool has_due = !is_running && find_due();
    if (has_due)
        weir_cuda_work_post(&work);
    return has_due;
}

void weir_ext_task_post(weir_ext_task_t *task)
{
    weir_progress_lock();
    task->due_since = 0;
    task_count++;
    weir_list_append(&tasks, &task->link);
    weir_progress_cb_add(&cb);
    weir_progress_unlock();
}

void weir_ext_run_tasks(void)
{
    if (!task_count)
        return;
    weir_progress_lock();
    run_due(NULL);
    weir_progress_unlock();
}
