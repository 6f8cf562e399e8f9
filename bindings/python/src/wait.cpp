#include "wait.h"

#include "comm.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

namespace weir
{
namespace
{

constexpr std::chrono::milliseconds watch_period{100};

/* The main thread's latest call. It changes only under the GIL. */
struct {
    std::atomic<bool> is_running;
    std::atomic<unsigned> interrupts_before;
    Comm *comm;
    bool has_had_grace;
} main_call;

unsigned long main_thread;
std::atomic<unsigned> interrupts;
void (*pythons_handler)(int);

struct Watcher {
    std::thread thread;
    std::mutex mutex;
    std::condition_variable stop;
    bool must_stop = false;
} &watcher = forever<Watcher>();

void count_interrupt(int number)
{
    pythons_handler(number);
    interrupts++;
}

/* Python's is the first handler that is seen. A later one may call this file's, so it is left. */
bool has_pythons_handler()
{
    struct sigaction action = {};
    sigaction(SIGINT, nullptr, &action);
    if (!pythons_handler && action.sa_handler != SIG_IGN && !(action.sa_flags & SA_SIGINFO))
        pythons_handler = action.sa_handler; /* SIG_DFL is null */
    return pythons_handler && action.sa_handler == pythons_handler;
}

/* Another handler may let the program go on, to save its state. It gets one chance. */
unsigned interrupts_that_abort()
{
    const nb::module_ signal = nb::module_::import_("signal");
    return signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler")) ? 1 : 2;
}

void look_at_main_call()
{
    const nb::gil_scoped_acquire gil;
    const unsigned needed = interrupts_that_abort();
    if (!main_call.is_running)
        return;
    if (has_pythons_handler()) /* each signal.signal puts it back */
        PyOS_setsig(SIGINT, count_interrupt);
    if (interrupts - main_call.interrupts_before < needed ||
        !std::exchange(main_call.has_had_grace, true))
        return;
    for (Comm *comm : Comm::all())
        if (!main_call.comm || comm == main_call.comm)
            comm->give_up();
}

void watch()
{
    std::unique_lock<std::mutex> lock(watcher.mutex);
    while (!watcher.stop.wait_for(lock, watch_period, [] { return watcher.must_stop; }))
        if (main_call.is_running &&
            (interrupts != main_call.interrupts_before || has_pythons_handler()))
            look_at_main_call();
}

} // namespace

void start_watching_for_interrupts()
{
    if (main_thread)
        return;
    main_thread = nb::cast<unsigned long>(
        nb::module_::import_("threading").attr("main_thread")().attr("ident"));
    if (has_pythons_handler())
        PyOS_setsig(SIGINT, count_interrupt);
    watcher.thread = std::thread(watch);
}

void stop_watching_for_interrupts()
{
    if (!watcher.thread.joinable())
        return;
    const nb::gil_scoped_release without_gil;
    {
        const std::lock_guard<std::mutex> lock(watcher.mutex);
        watcher.must_stop = true;
    }
    watcher.stop.notify_one();
    watcher.thread.join();
}

Outcome call_without_gil(const std::function<weir_status_t()> &call)
{
    const bool was_running = Py_IsInitialized();
    const nb::gil_scoped_release without_gil;
    Outcome outcome(call());
    /* MPI_Finalize has ended a daemon thread's wait, and the interpreter is gone. */
    while (was_running && !Py_IsInitialized())
        pause();
    return outcome;
}

Outcome call_interruptibly(Comm *comm, const std::function<weir_status_t()> &call)
{
    if (PyThread_get_thread_ident() != main_thread)
        return call_without_gil(call);
    const unsigned before = interrupts;
    if (PyErr_CheckSignals())
        throw nb::python_error();
    main_call.comm = comm;
    main_call.has_had_grace = false;
    main_call.interrupts_before.store(before, std::memory_order_relaxed);
    main_call.is_running.store(true, std::memory_order_release);
    Outcome outcome = call_without_gil(call);
    main_call.is_running.store(false, std::memory_order_relaxed);
    return outcome;
}

} // namespace weir
