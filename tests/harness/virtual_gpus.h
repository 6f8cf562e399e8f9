/*
 * Virtual GPUs: a device table in front of the real or the simulated GPU, which gives each rank's
 * GPU a UUID of its own. TEST_LINKS names the links between them:
 *
 *   same      None is virtual: the ranks share their GPU
 *   nvlink    All pairs have NVLink
 *   pcie      All pairs have PCIe
 *   bridges   Ranks 2i and 2i+1 have NVLink, and all other pairs PCIe
 *   islands   Each half of the ranks has NVLink, and there is no link between the halves
 *   one-way   A rank reaches the higher ranks by NVLink, and the lower ones not at all
 *   none      There is no link
 *   broken    As pcie, but stores through a mapping never land. Only on the simulated GPU
 */
#ifndef TESTS_HARNESS_VIRTUAL_GPUS_H
#define TESTS_HARNESS_VIRTUAL_GPUS_H

#include "device/device.h"

/* Whether TEST_LINKS is `name`. */
bool links_are(const char *name);

/* What the driver says of the link from one rank's GPU to another GPU, which is rank `to`'s. */
weir_gpu_link_t virtual_link(int from, int to);

/* Both are for weir_device_install, and heed TEST_LINKS. NULL stands for a missing driver. */
const weir_device_ops_t *virtual_gpus_over(const weir_device_ops_t *ops);
const weir_device_ops_t *virtual_gpus_over_cuda(void);

#endif
