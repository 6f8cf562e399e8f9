/* What the simulated GPU does when it sees something that real ones leave undefined. */
#ifndef TESTS_SIM_FAULT_H
#define TESTS_SIM_FAULT_H

typedef void sim_fault_handler_t(const char *what);

/* Returns the previous handler. The first prints the fault and aborts. */
sim_fault_handler_t *sim_handle_faults(sim_fault_handler_t *handler);

void sim_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
