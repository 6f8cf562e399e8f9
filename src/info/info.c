#include <weir/info.h>

#include "base/counters.h"
#include "base/settings.h"
#include "progress/progress.h"

const char *weir_info_setting(size_t index, weir_setting_part_t part)
{
    weir_setting_text_t text;
    if (!weir_setting_describe(index, &text))
        return NULL;
    switch (part) {
    case WEIR_SETTING_NAME:
        return text.name;
    case WEIR_SETTING_DEFAULT:
        return text.fallback;
    case WEIR_SETTING_VALUES:
        return text.values;
    case WEIR_SETTING_HELP:
        return text.help;
    }
    return NULL;
}

weir_status_t weir_info_check_settings(void)
{
    return weir_settings_load();
}

const char *weir_info_path(size_t index, uint64_t *messages)
{
    if (index >= WEIR_PATH_COUNT)
        return NULL;
    if (messages) {
        weir_progress_lock();
        *messages = weir_counters.received[index];
        weir_progress_unlock();
    }
    return weir_path_name((weir_path_t)index);
}
