#include "launch/follow/arrivals.h"

/* Another file under a known path is new, and so is a mended one. */
static bool has_changed(const sheaf_arrivals *a, sheaf_taken_file *known,
                        const sheaf_found_file *file) {
    if (sheaf_file_stamps_agree(known->seen, file->stamp)) return false;
    int64_t bytes = known->file.stamp.bytes;
    uint64_t checksum = 0;
    if (!known->rows || file->stamp.bytes < bytes) return true;
    if (!a->inbox->checksum(a->inbox, file->path, bytes, &checksum)) return false;
    if (checksum != known->checksum) return true;
    g_autofree char *warning =
        g_strconcat(file->path,
                    " has grown since it was read, and the rows added are not trained "
                    "on; write each file under a name that starts with a dot, and rename it when "
                    "it is whole",
                    NULL);
    if (file->stamp.bytes > bytes && known->seen.bytes == bytes) a->warn(a->data, warning);
    known->seen = file->stamp;
    return false;
}

/* The files with rows that the list before this one had and this one lacks, by their inodes. */
static GHashTable *just_gone(const sheaf_arrivals *a) {
    GHashTable *gone = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (guint i = 0; i < a->taken->files->len; i++) {
        sheaf_taken_file *file = a->taken->files->pdata[i];
        if (file->rows && file->listing + 1 == a->listing)
            g_hash_table_replace(gone, &file->seen.inode, file);
    }
    return gone;
}

static void drop_renamed(const sheaf_arrivals *a, GArray *fresh) {
    g_autoptr(GHashTable) gone = just_gone(a);
    for (guint i = fresh->len; i--;) {
        const sheaf_found_file *file = &g_array_index(fresh, sheaf_found_file, i);
        sheaf_taken_file *known = g_hash_table_lookup(gone, &file->stamp.inode);
        if (!known || !sheaf_file_stamps_agree(known->seen, file->stamp)) continue;
        g_hash_table_remove(gone, &file->stamp.inode);
        sheaf_taken_rename(a->taken, known, file->path);
        known->listing = a->listing;
        g_array_remove_index(fresh, i);
    }
}

/* NULL if there are none. */
static GArray *new_files(sheaf_arrivals *a, bool if_stale) {
    g_autoptr(GArray) all = a->inbox->list(a->inbox, if_stale);
    if (!all) return NULL;
    g_autoptr(GArray) fresh = sheaf_found_files_new();
    a->listing++;
    for (guint i = 0; i < all->len; i++) {
        sheaf_found_file *file = &g_array_index(all, sheaf_found_file, i);
        sheaf_taken_file *known = g_hash_table_lookup(a->taken->by_path, file->path);
        if (known && !has_changed(a, known, file)) {
            known->listing = a->listing;
            continue;
        }
        g_array_append_val(fresh, *file);
        file->path = NULL;
    }
    if (fresh->len) drop_renamed(a, fresh);
    return fresh->len ? g_steal_pointer(&fresh) : NULL;
}

/* Reading a folder takes time, and of two files that come meanwhile it may show only the second. A
 * second list has whatever came before the files of the first. */
GArray *sheaf_arrivals_find(sheaf_arrivals *arrivals) {
    g_autoptr(GArray) first = new_files(arrivals, arrivals->listing > 0);
    GArray *second = first ? new_files(arrivals, false) : NULL;
    if (!second) return NULL;
    const char *last = g_array_index(first, sheaf_found_file, first->len - 1).path;
    guint count = second->len;
    while (count && strcmp(g_array_index(second, sheaf_found_file, count - 1).path, last) > 0)
        count--;
    return g_array_set_size(second, count);
}
