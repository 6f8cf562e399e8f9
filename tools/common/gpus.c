#include "gpus.h"

#include "complain.h"
#include "driver.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { VENDOR_NVIDIA = 0x10de, CLASS_DISPLAY = 0x03 };

static void ask_driver(gpus_t *gpus)
{
    int count = 0;
    const char *problem = driver_open();
    if (!problem)
        problem = driver_error(driver.device_count(&count));
    for (; gpus->count < count && gpus->count < GPUS_MAX; gpus->count++) {
        gpu_t *gpu = &gpus->items[gpus->count];
        int device = 0;
        int has_mps = 0;
        driver.device(&device, gpus->count);
        driver.name(gpu->name, sizeof gpu->name, device);
        driver.bus(gpu->bus, sizeof gpu->bus, device);
        driver.attribute(&has_mps, DRIVER_ATTRIBUTE_MPS_ENABLED, device);
        gpus->has_mps |= has_mps;
    }
    snprintf(gpus->problem, sizeof gpus->problem, "%s", problem ? problem : "");
}

/* A child asks, as a process that has started the driver must not fork. */
gpus_t gpus_from_driver(hwloc_topology_t topology)
{
    gpus_t *answer =
        mmap(NULL, sizeof *answer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (answer == MAP_FAILED)
        fail(EXIT_FAILURE, "cannot look for GPUs: %m");
    snprintf(answer->problem, sizeof answer->problem, "the driver crashed");
    pid_t child = fork();
    if (child < 0)
        fail(EXIT_FAILURE, "cannot look for GPUs: %m");
    if (child == 0) {
        ask_driver(answer);
        _exit(EXIT_SUCCESS);
    }
    waitpid(child, NULL, 0);
    gpus_t gpus = *answer;
    munmap(answer, sizeof *answer);
    for (int i = 0; i < gpus.count; i++) {
        hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(topology, gpus.items[i].bus);
        gpus.items[i].object = device ? device : hwloc_get_root_obj(topology);
    }
    return gpus;
}

static gpu_t describe(hwloc_obj_t device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    const char *name = hwloc_obj_get_info_by_name(device, "PCIDevice");
    gpu_t gpu = {.object = device};
    snprintf(gpu.name, sizeof gpu.name, "%s",
             name ? name : text_format("NVIDIA %04x", pci->device_id));
    snprintf(gpu.bus, sizeof gpu.bus, "%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev,
             pci->func);
    return gpu;
}

static int compare_buses(const void *one, const void *other)
{
    return strcmp(((const gpu_t *)one)->bus, ((const gpu_t *)other)->bus);
}

gpus_t gpus_installed(hwloc_topology_t topology)
{
    gpus_t gpus = {0};
    hwloc_obj_t device = NULL;
    while (gpus.count < GPUS_MAX && (device = hwloc_get_next_pcidev(topology, device)))
        if (device->attr->pcidev.vendor_id == VENDOR_NVIDIA &&
            device->attr->pcidev.class_id >> 8 == CLASS_DISPLAY)
            gpus.items[gpus.count++] = describe(device);
    qsort(gpus.items, gpus.count, sizeof *gpus.items, compare_buses);
    return gpus;
}

gpus_t gpus_in_topology(hwloc_topology_t topology)
{
    gpus_t installed = gpus_installed(topology);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!visible)
        return installed;
    gpus_t gpus = {0};
    words_t names = words_split(visible, ", ");
    for (int i = 0; i < names.count && i < GPUS_MAX; i++) {
        if (text_starts_with(names.items[i], "GPU-") || text_starts_with(names.items[i], "MIG-"))
            fail(EXIT_USAGE, "--topology needs numbers in CUDA_VISIBLE_DEVICES, not '%s'",
                 names.items[i]);
        /* As in CUDA, the list ends at the first entry that names no GPU. */
        int index = text_to_number(names.items[i]);
        if (index < 0 || index >= installed.count)
            break;
        gpus.items[gpus.count++] = installed.items[index];
    }
    return gpus;
}
