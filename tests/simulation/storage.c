#include "tests/simulation/storage.h"

#include <errno.h>
#include <math.h>

#define CRAWL_SECONDS 7.0

typedef struct inode inode;

/* One atomic change to a folder. Either name may be NULL. */
typedef struct {
    char *removed, *added;
    inode *target;
} change;

struct inode {
    int number;
    GByteArray *bytes; /* NULL in a folder */
    guint synced_bytes;
    GHashTable *entries, *synced_entries; /* name to inode */
    GArray *changes;                      /* since the last sync */
    bool removed;
};

typedef struct {
    inode *target; /* NULL for a name that was missing */
    double until;
} cached_name;

static void change_clear(gpointer data) {
    g_free(((change *)data)->removed);
    g_free(((change *)data)->added);
}

static void inode_free(gpointer data) {
    g_autofree inode *item = data;
    if (item->bytes) {
        g_byte_array_unref(item->bytes);
        return;
    }
    g_hash_table_unref(item->entries);
    g_hash_table_unref(item->synced_entries);
    g_array_unref(item->changes);
}

static inode *inode_new(sim_storage *s, bool folder) {
    inode *item = g_new0(inode, 1);
    item->number = (int)s->inodes->len;
    g_ptr_array_add(s->inodes, item);
    if (!folder) {
        item->bytes = g_byte_array_new();
        return item;
    }
    item->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    item->synced_entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    item->changes = g_array_new(false, false, sizeof(change));
    g_array_set_clear_func(item->changes, change_clear);
    return item;
}

sim_storage *storage_new(void) {
    sim_storage *s = g_new0(sim_storage, 1);
    s->inodes = g_ptr_array_new_with_free_func(inode_free);
    s->root = inode_new(s, true);
    return s;
}

void storage_free(sim_storage *storage) {
    g_ptr_array_unref(storage->inodes);
    g_free(storage);
}

static void apply(GHashTable *entries, const change *c) {
    if (c->removed) g_hash_table_remove(entries, c->removed);
    if (c->added) g_hash_table_insert(entries, g_strdup(c->added), c->target);
}

static void sync_inode(inode *item) {
    if (item->bytes) {
        item->synced_bytes = item->bytes->len;
        return;
    }
    for (guint i = 0; i < item->changes->len; i++)
        apply(item->synced_entries, &g_array_index(item->changes, change, i));
    g_array_set_size(item->changes, 0);
}

static void cut_file(world *w, inode *file) {
    guint kept = file->synced_bytes +
                 (guint)(draw_between(w, 0, 1) * (file->bytes->len - file->synced_bytes));
    if (one_in(w, 2))
        g_byte_array_set_size(file->bytes, kept);
    else if (kept < file->bytes->len)
        memset(file->bytes->data + kept, 0, file->bytes->len - kept);
}

static void copy_entry(gpointer name, gpointer target, gpointer entries) {
    g_hash_table_insert(entries, g_strdup(name), target);
}

static void cut_folder(world *w, inode *folder) {
    for (guint i = folder->changes->len; i--;)
        if (one_in(w, 2)) g_array_remove_index(folder->changes, i);
    sync_inode(folder);
    g_hash_table_remove_all(folder->entries);
    g_hash_table_foreach(folder->synced_entries, copy_entry, folder->entries);
    folder->removed = false;
}

void storage_cut_power(world *w) {
    for (guint i = 0; i < w->storage->inodes->len; i++) {
        inode *item = w->storage->inodes->pdata[i];
        (item->bytes ? cut_file : cut_folder)(w, item);
        sync_inode(item);
    }
    for (int i = 0; i < MOST_HOSTS; i++) g_hash_table_remove_all(w->hosts[i].names);
}

static void remember(const sim_process *p, const char *path, inode *target) {
    const world *w = p->world;
    cached_name name = {target, w->now + w->storage->caching_seconds};
    if (w->storage->caching_seconds > 0)
        g_hash_table_insert(p->host->names, g_strdup(path), g_memdup2(&name, sizeof name));
}

/* A path's last name, and the folder that this host takes it to be in. */
typedef struct {
    inode *folder;
    const char *name;
} place;

static inode *look_up(const sim_process *p, const char *path);

/* Every absolute path starts at the root, and has no "." or "..". */
static place place_of(const sim_process *p, const char *path) {
    const char *slash = strrchr(path, '/');
    char parent[128];
    g_strlcpy(parent, path, MIN(sizeof parent, (size_t)(slash - path) + 1));
    inode *folder = look_up(p, parent);
    return (place){folder && !folder->bytes && !folder->removed ? folder : NULL, slash + 1};
}

static inode *entry_at(place at) {
    return at.folder ? g_hash_table_lookup(at.folder->entries, at.name) : NULL;
}

static inode *look_up(const sim_process *p, const char *path) {
    if (!*path || g_str_equal(path, "/")) return p->world->storage->root;
    place at = place_of(p, path);
    if (!at.folder) return NULL;
    const cached_name *cached = g_hash_table_lookup(p->host->names, path);
    if (cached && cached->until > p->world->now) return cached->target;
    remember(p, path, entry_at(at));
    return entry_at(at);
}

static void change_folder(inode *folder, const char *removed, const char *added, inode *target) {
    change c = {g_strdup(removed), g_strdup(added), target};
    apply(folder->entries, &c);
    g_array_append_val(folder->changes, c);
}

/* Takes the time of an operation, and gives the errno with which it fails before it does anything.
 */
static int begin(sim_process *p, fault_point point) {
    world *w = p->world;
    fate drawn = process_pass(p, point);
    p->crawling += drawn == CRAWLS;
    if (!p->gone)
        process_block(p, NULL,
                      drawn == STALLS   ? INFINITY
                      : drawn == CRAWLS ? CRAWL_SECONDS
                                        : draw_between(w, 0, 0.001));
    p->crawling -= drawn == CRAWLS;
    return p->gone ? EIO : drawn != FAILS ? 0 : point == AT_WRITE ? ENOSPC : EIO;
}

#define BEGIN(point)                                                                               \
    sim_process *p = PROCESS_OF(self, storage);                                                    \
    int failure = begin(p, point);                                                                 \
    if (failure) return failure

static void refresh(sheaf_storage *self, const char *path) {
    const sim_process *p = PROCESS_OF(self, storage);
    if (!p->gone) g_hash_table_remove(p->host->names, path);
}

static int stat_path(sheaf_storage *self, const char *path, sheaf_file_kind *kind) {
    BEGIN(AT_READ);
    const inode *item = look_up(p, path);
    if (item) *kind = item->bytes ? SHEAF_REGULAR_FILE : SHEAF_FOLDER;
    return item ? 0 : ENOENT;
}

static void add_name(gpointer name, gpointer target G_GNUC_UNUSED, gpointer names) {
    g_ptr_array_add(names, g_strdup(name));
}

static int list(sheaf_storage *self, const char *path, GPtrArray *names) {
    BEGIN(AT_READ);
    const inode *item = look_up(p, path);
    if (!item || item->bytes) return item ? ENOTDIR : ENOENT;
    g_hash_table_foreach(item->entries, add_name, names);
    return 0;
}

static int map(sheaf_storage *self, const char *path, GBytes **bytes) {
    BEGIN(AT_READ);
    const inode *item = look_up(p, path);
    if (!item || !item->bytes) return item ? ENODEV : ENOENT;
    *bytes = g_bytes_new(item->bytes->data, item->bytes->len);
    return 0;
}

/* The server decides whether a name is free, and the host then knows. */
static int create(const sim_process *p, const char *path, bool folder, inode **item) {
    place at = place_of(p, path);
    if (!at.folder) return ENOENT;
    *item = entry_at(at);
    if (*item) return EEXIST;
    *item = inode_new(p->world->storage, folder);
    change_folder(at.folder, NULL, at.name, *item);
    remember(p, path, *item);
    return 0;
}

static int make_folder(sheaf_storage *self, const char *path) {
    BEGIN(AT_WRITE);
    return create(p, path, true, &(inode *){NULL});
}

static int remove_path(sheaf_storage *self, const char *path) {
    BEGIN(AT_WRITE);
    place at = place_of(p, path);
    inode *item = look_up(p, path) ? entry_at(at) : NULL;
    if (!item) return ENOENT;
    if (!item->bytes && g_hash_table_size(item->entries)) return ENOTEMPTY;
    item->removed = true;
    change_folder(at.folder, at.name, NULL, NULL);
    remember(p, path, NULL);
    sim_storage *s = p->world->storage;
    if (g_str_equal(at.name, "manifest.json"))
        s->highest_pruned = MAX(s->highest_pruned,
                                g_ascii_strtoll(strstr(path, "step-") + strlen("step-"), NULL, 10));
    return 0;
}

static int rename_path(sheaf_storage *self, const char *from, const char *to) {
    BEGIN(AT_WRITE);
    place old = place_of(p, from);
    place new = place_of(p, to);
    inode *item = look_up(p, from) ? entry_at(old) : NULL;
    if (!item) return ENOENT;
    if (old.folder != new.folder) return EXDEV;
    change_folder(old.folder, old.name, new.name, item);
    remember(p, from, NULL);
    remember(p, to, item);
    return 0;
}

static int truncate_path(sheaf_storage *self, const char *path, size_t size) {
    BEGIN(AT_WRITE);
    inode *item = look_up(p, path);
    if (!item) return ENOENT;
    g_byte_array_set_size(item->bytes, (guint)size);
    item->synced_bytes = MIN(item->synced_bytes, (guint)size);
    return 0;
}

static int sync_path(sheaf_storage *self, const char *path) {
    BEGIN(AT_WRITE);
    inode *item = look_up(p, path);
    if (item) sync_inode(item);
    return item ? 0 : ENOENT;
}

static int open_file(sheaf_storage *self, const char *path, sheaf_write_mode mode, int *file) {
    BEGIN(AT_WRITE);
    inode *item = NULL;
    failure = create(p, path, false, &item);
    if (failure && !(failure == EEXIST && mode == SHEAF_WRITE_APPEND)) return failure;
    *file = item->number;
    return 0;
}

static GByteArray *bytes_of(sheaf_storage *self, int file) {
    return ((inode *)PROCESS_OF(self, storage)->world->storage->inodes->pdata[file])->bytes;
}

static void overwrite(GByteArray *file, size_t offset, const void *data, size_t bytes) {
    static const guint8 zero = 0;
    while (file->len < offset + bytes) g_byte_array_append(file, &zero, 1);
    if (bytes) memcpy(file->data + offset, data, bytes);
}

/* A write that fails, or whose process dies, may have written a part. */
static int write_at(sheaf_storage *self, int file, uint64_t offset, const void *data,
                    size_t bytes) {
    sim_process *p = PROCESS_OF(self, storage);
    if (p->gone) return EIO;
    overwrite(bytes_of(self, file), offset, data, bytes / 2);
    int failure = begin(p, AT_WRITE);
    if (!failure) overwrite(bytes_of(self, file), offset, data, bytes);
    return failure;
}

static int write_file(sheaf_storage *self, int file, const void *data, size_t bytes) {
    return write_at(self, file, bytes_of(self, file)->len, data, bytes);
}

static int read_at(sheaf_storage *self, int file, uint64_t offset, void *data, size_t bytes) {
    BEGIN(AT_READ);
    if (offset + bytes > bytes_of(self, file)->len) return EIO;
    memcpy(data, bytes_of(self, file)->data + offset, bytes);
    return 0;
}

static int sync_file(sheaf_storage *self, int file, bool wait) {
    BEGIN(AT_WRITE);
    if (wait) sync_inode(p->world->storage->inodes->pdata[file]);
    return 0;
}

static int close_file(sheaf_storage *self, int file G_GNUC_UNUSED) {
    return begin(PROCESS_OF(self, storage), AT_WRITE);
}

/* A worker's loader is a real thread, which simulated time does not wait for. It only reads memory,
 * so it is never stalled. */
static uint64_t activity(sheaf_storage *self, pthread_t thread) {
    const sim_process *p = PROCESS_OF(self, storage);
    bool is_simulated = pthread_equal(thread, pthread_self());
    return p->crawling || !is_simulated ? (uint64_t)(p->world->now * 1000) : 0;
}

const sheaf_storage_operations storage_operations = {
    .refresh = refresh,
    .stat = stat_path,
    .list = list,
    .map = map,
    .make_folder = make_folder,
    .remove = remove_path,
    .rename = rename_path,
    .truncate = truncate_path,
    .sync = sync_path,
    .open = open_file,
    .write = write_file,
    .write_at = write_at,
    .read_at = read_at,
    .sync_file = sync_file,
    .close = close_file,
    .activity = activity,
};
