/* A profiler, as NVTX loads one. It appends a line for each event to $TEST_EVENTS.PID. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static FILE *out;

static void note(nvtxDomainHandle_t domain, const char *kind, unsigned long key, const char *text)
{
    fprintf(out, "%s\t%s\t%lu\t%s\n", (const char *)domain, kind, key, text);
}

static nvtxDomainHandle_t create_domain(const char *name)
{
    return (nvtxDomainHandle_t)strdup(name);
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    note(domain, "push", (unsigned long)gettid(), event->message.ascii);
    return 0;
}

static int pop(nvtxDomainHandle_t domain)
{
    note(domain, "pop", (unsigned long)gettid(), "");
    return 0;
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    static atomic_ulong last;
    const unsigned long id = ++last;
    note(domain, "start", id, event->message.ascii);
    return id;
}

static void end(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    note(domain, "end", id, "");
}

static void mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    note(domain, "mark", 0, event->message.ascii);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table = NULL;
    unsigned count = 0;
    char path[4096];
    snprintf(path, sizeof path, "%s.%d", getenv("TEST_EVENTS"), getpid());
    if (!(out = fopen(path, "a")) ||
        !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &count))
        return 0;
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    *table[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start;
    *table[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end;
    *table[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark;
    return 1;
}
