/* The tests' kernels, compiled for the simulated GPU. */
#include "adds.cu"
#include "cg.cu"
#include "collectives.cu"
#include "doorbell.cu"
#include "plans.cu"
#include "profile.cu"
