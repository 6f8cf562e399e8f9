/* The tests' kernels, compiled for the simulated GPU. */
#include "adds.cu"
