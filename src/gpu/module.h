/*
 * Each feature compiles its kernels into a module, and embeds it in the file that launches them.
 * Loading a module waits for running kernels, so a GPU loads all modules at once, and early.
 */
#ifndef WEIR_GPU_MODULE_H
#define WEIR_GPU_MODULE_H

#include "base/sizes.h"
#include "device/device.h"

/* The build defines WEIR_FATBIN for the embedding file, unless it leaves those kernels out. */
#ifdef WEIR_FATBIN
__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        "weir_fatbin: .incbin \"" WEIR_FATBIN "\"\n"
        ".popsection");
extern const char weir_fatbin[] __attribute__((visibility("hidden")));
#else
#define weir_fatbin NULL
#endif

/* `functions` is an array of weir_function_t, with their names. */
#define WEIR_MODULE(functions)                                                                     \
    __attribute__((constructor)) static void register_module(void)                                 \
    {                                                                                              \
        static weir_module_t module = {weir_fatbin, functions, WEIR_COUNT_OF(functions), NULL};    \
        weir_module_register(&module);                                                             \
    }

extern const weir_module_t *weir_modules;

void weir_module_register(weir_module_t *module);

#endif
