/*
 * Open MPI's progress walks the list of file requests without a lock, and crashes if another thread
 * starts or ends one meanwhile. So when it registers that callback, it gets one instead that does
 * nothing in the calls that Weir makes.
 */
#include "layer.h"

#include <dlfcn.h>

#ifdef OPEN_MPI
typedef int callback_t(void);

int opal_progress_register(callback_t *callback);
int opal_progress_unregister(callback_t *callback);

static _Atomic(callback_t *) advance_files;

static int advance_files_for_program(void)
{
    return weir_ext_is_calling_mpi() ? 0 : advance_files();
}

static int pass_on(const char *name, callback_t *callback)
{
    if (callback == (callback_t *)dlsym(RTLD_DEFAULT, "mca_common_ompio_progress")) {
        advance_files = callback;
        callback = advance_files_for_program;
    }
    return ((int (*)(callback_t *))dlsym(RTLD_NEXT, name))(callback);
}

int opal_progress_register(callback_t *callback)
{
    return pass_on(__func__, callback);
}

int opal_progress_unregister(callback_t *callback)
{
    return pass_on(__func__, callback);
}
#endif
