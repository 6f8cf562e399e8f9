#include "base/lock.h"

void weir_lock_contend(weir_lock_t *lock)
{
    lock->contenders++;
    for (weir_backoff_t backoff = {0}; !weir_lock_try(lock);)
        weir_backoff(&backoff);
    lock->contenders--;
}
