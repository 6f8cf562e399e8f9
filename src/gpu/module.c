#include "gpu/module.h"

#include <assert.h>

const weir_module_t *weir_modules;

void weir_module_register(weir_module_t *module)
{
    static unsigned kernels;
    assert(kernels + module->count <= WEIR_MOST_KERNELS);
    for (unsigned i = 0; i < module->count; i++)
        module->functions[i].index = kernels++;
    module->next = weir_modules;
    weir_modules = module;
}
