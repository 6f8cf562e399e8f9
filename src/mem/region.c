#include "mem/region.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A region without a file has its address for an inode. */
enum { NO_FILE = INT32_MAX };

static weir_status_t create_without_file(size_t bytes, weir_region_key_t *key)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return weir_fail_system("cannot create shared memory", errno);
    *key = (weir_region_key_t){getpid(), NO_FILE, (uintptr_t)pages, bytes};
    return WEIR_OK;
}

static weir_status_t map_without_file(const weir_region_key_t *key, void *where, void **address)
{
    if (key->pid != getpid())
        return weir_fail(WEIR_ERR_SYSTEM,
                         "shared memory of %zu bytes is above the limit on a file's size: raise "
                         "`ulimit -f`",
                         (size_t)key->bytes);
    /* A second mapping of the pages. UCX replaces mremap with one that drops the last argument. */
    void *mapped = (void *)syscall(SYS_mremap, key->inode, 0UL, key->bytes,
                                   MREMAP_MAYMOVE | (where ? MREMAP_FIXED : 0), where);
    if (mapped == MAP_FAILED)
        return weir_fail_system("cannot map shared memory", errno);
    *address = mapped;
    return WEIR_OK;
}

weir_status_t weir_region_create(size_t bytes, weir_region_key_t *key)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) /* SIGXFSZ would kill */
        return create_without_file(bytes, key);
    int descriptor = memfd_create("weir", MFD_CLOEXEC);
    if (descriptor < 0)
        return weir_fail_system("cannot create shared memory", errno);
    struct stat file;
    if (fchmod(descriptor, S_IRUSR | S_IWUSR) != 0 || ftruncate(descriptor, (off_t)bytes) != 0 ||
        fstat(descriptor, &file) != 0) {
        int error = errno;
        close(descriptor);
        return weir_fail_system("cannot size shared memory", error);
    }
    *key = (weir_region_key_t){getpid(), descriptor, file.st_ino, bytes};
    return WEIR_OK;
}

static weir_status_t map_file(int descriptor, size_t bytes, void *where, void **address)
{
    void *mapped = mmap(where, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (where ? MAP_FIXED : 0),
                        descriptor, 0);
    if (mapped == MAP_FAILED)
        return weir_fail_system("cannot map shared memory", errno);
    *address = mapped;
    return WEIR_OK;
}

weir_status_t weir_region_map(const weir_region_key_t *key, void *where, void **address)
{
    struct stat file;
    if (key->descriptor == NO_FILE)
        return map_without_file(key, where, address);
    if (key->pid == getpid() && fstat(key->descriptor, &file) == 0 && file.st_ino == key->inode)
        return map_file(key->descriptor, key->bytes, where, address);

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", key->pid, key->descriptor);
    if (stat(path, &file) != 0)
        return weir_fail_system(path, errno);
    if (file.st_ino != key->inode || (uint64_t)file.st_size != key->bytes)
        return weir_fail(WEIR_ERR_SYSTEM,
                         "%s is another file: the process ids of the ranks are "
                         "in different namespaces",
                         path);
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return weir_fail_system(path, errno);
    weir_status_t status = map_file(descriptor, key->bytes, where, address);
    close(descriptor);
    return status;
}

void weir_region_close(const weir_region_key_t *key)
{
    if (key->descriptor == NO_FILE)
        munmap((void *)key->inode, key->bytes);
    else
        close(key->descriptor);
}
