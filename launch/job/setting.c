#include "launch/job/setting.h"

bool sheaf_entry_is_null(const sheaf_entry *entry) {
    static const char *const words[] = {"", "~", "null", "Null", "NULL", NULL};
    return !entry || (entry->plain && g_strv_contains(words, entry->text));
}

void sheaf_setting_free(gpointer data) {
    sheaf_setting *setting = data;
    g_free(setting->origin);
    g_ptr_array_unref(setting->items);
    if (setting->lists) g_ptr_array_unref(setting->lists);
    g_free(setting);
}

static void add_item(sheaf_setting *setting, const sheaf_entry *entry) {
    if (entry->text) g_ptr_array_add(setting->items, g_strdup(entry->text));
    setting->nested |= !entry->text;
}

/* Adds `value`, a text or a list of them, after its `key` in a map. Anything else, or more texts
 * than any job needs, leaves the setting without lists. */
static void add_list(sheaf_setting *setting, const sheaf_entry *key, const sheaf_entry *value,
                     size_t *total) {
    enum { MOST_TEXTS = 1000000 };
    if (!setting->lists) return;
    bool listed = value->form == SHEAF_ENTRY_LIST;
    ptrdiff_t count = listed ? value->items->len : 1;
    bool sound = (*total += (size_t)count) <= MOST_TEXTS;
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    for (ptrdiff_t i = key ? -1 : 0; i < count && sound; i++) {
        const sheaf_entry *item = i < 0 ? key : listed ? value->items->pdata[i] : value;
        if ((sound = item->text != NULL)) g_strv_builder_add(list, item->text);
    }
    if (sound)
        g_ptr_array_add(setting->lists, g_strv_builder_end(list));
    else
        g_clear_pointer(&setting->lists, g_ptr_array_unref);
}

sheaf_setting *sheaf_setting_new(const sheaf_entry *entry, const char *origin) {
    sheaf_setting *setting = g_new(sheaf_setting, 1);
    *setting = (sheaf_setting){.origin = g_strdup(origin),
                               .form = entry->form,
                               .items = g_ptr_array_new_null_terminated(1, g_free, true),
                               .lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev)};
    size_t total = 0;
    if (entry->text) {
        add_item(setting, entry);
        add_list(setting, NULL, entry, &total);
    }
    for (guint i = 0; entry->items && i < entry->items->len; i++) {
        gpointer *items = entry->items->pdata;
        add_item(setting, items[i]);
        if (entry->form == SHEAF_ENTRY_LIST) add_list(setting, NULL, items[i], &total);
        if (entry->form == SHEAF_ENTRY_MAP && i % 2)
            add_list(setting, items[i - 1], items[i], &total);
    }
    return setting;
}
