#include "data/formats/duckdb.h"

#include <dlfcn.h>

#define LIBRARY "libduckdb.so"
#define VARIABLE "SHEAF_DUCKDB"
#define NO_CAUSE "DuckDB gives no cause"

struct sheaf_duckdb_functions sheaf_duckdb;

/* It lasts as long as the process, since opening one takes longer than reading a small file. */
static duckdb_database *database;

/* The user's choice; else the copy of an installed or unpacked program, or of a build folder; else
 * a bare name, for the loader's path. */
static char *find_library(void) {
    static const char *const places[] = {"../lib/sheaf", "."};
    const char *chosen = g_getenv(VARIABLE);
    if (chosen && *chosen) return g_strdup(chosen);
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = program ? g_path_get_dirname(program) : NULL;
    for (size_t i = 0; folder && i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(folder, places[i], LIBRARY, NULL);
        if (g_file_test(path, G_FILE_TEST_EXISTS)) return g_steal_pointer(&path);
    }
    return g_strdup(LIBRARY);
}

static bool find_functions(void *library) {
#define FIND(result, name, ...) (sheaf_duckdb.name = dlsym(library, "duckdb_" #name)) &&
    return SHEAF_DUCKDB_FUNCTIONS(FIND) true;
}

/* DuckDB's message without the class of error before it, or the query that it quotes after it. */
static bool refuse_with(const char *message, GError **error) {
    g_autofree char *line = g_utf8_make_valid(message, (gssize)strcspn(message, "\n"));
    const char *label = strstr(line, "Error: ");
    return sheaf_refuse(error, "%s", label ? label + strlen("Error: ") : line);
}

static bool open_database(GError **error) {
    static const char *const settings[][2] = {
        {"threads", "1"},
        {"autoinstall_known_extensions", "false"},
        {"autoload_known_extensions", "false"},
        {"temp_directory", ""},
        {"enable_external_file_cache", "false"},   /* it would keep all that is read in memory */
        {"disable_database_invalidation", "true"}, /* one damaged file must not end all queries */
    };
    duckdb_config *config = NULL;
    char *cause = NULL;
    bool opened = !sheaf_duckdb.create_config(&config);
    for (size_t i = 0; opened && i < G_N_ELEMENTS(settings); i++)
        opened = !sheaf_duckdb.set_config(config, settings[i][0], settings[i][1]);
    opened = opened && !sheaf_duckdb.open_ext(NULL, &database, config, &cause);
    if (!opened) refuse_with(cause ?: "it refuses its settings", error);
    sheaf_duckdb.destroy_config(&config);
    sheaf_duckdb.free(cause);
    /* Geometry would need an extension, even in a column that is not read. */
    g_autoptr(sheaf_query) setting =
        opened ? sheaf_query_new("SET GLOBAL enable_geoparquet_conversion = false", NULL, error)
               : NULL;
    return setting;
}

bool sheaf_duckdb_load(const char *what, GError **error) {
    static GMutex lock;
    static bool loaded;
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    if (loaded) return true;
    g_autofree char *path = find_library();
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    g_autoptr(GError) cause = NULL;
    loaded = library && find_functions(library) ? open_database(&cause)
                                                : sheaf_refuse(&cause, "%s", dlerror());
    return loaded ||
           sheaf_refuse(error,
                        "reading %s needs DuckDB's C library, 1.4 or later (%s). Run `make duckdb` "
                        "where Sheaf was built, and install it again; or set " VARIABLE
                        " to the path of a " LIBRARY "; or save the rows as CSV",
                        what, cause->message);
}

static bool execute(sheaf_query *q, const char *sql, const GString *argument, GError **error) {
    sheaf_duckdb.destroy_result(&q->result);
    sheaf_duckdb.destroy_prepare(&q->statement);
    if (sheaf_duckdb.prepare(q->connection, sql, &q->statement) ||
        (argument &&
         sheaf_duckdb.bind_varchar_length(q->statement, 1, argument->str, argument->len)))
        return refuse_with(sheaf_duckdb.prepare_error(q->statement) ?: NO_CAUSE, error);
    return !sheaf_duckdb.execute_prepared_streaming(q->statement, &q->result) ||
           refuse_with(sheaf_duckdb.result_error(&q->result) ?: NO_CAUSE, error);
}

/* With so small a buffer it computes one chunk ahead, so an error comes near the row at fault. */
sheaf_query *sheaf_query_new(const char *sql, const GString *argument, GError **error) {
    g_autoptr(sheaf_query) query = g_new0(sheaf_query, 1);
    bool started = (!sheaf_duckdb.connect(database, &query->connection) ||
                    sheaf_fail(error, "DuckDB gives no connection")) &&
                   execute(query, "SET streaming_buffer_size = '1KB'", NULL, error) &&
                   execute(query, sql, argument, error);
    return started ? g_steal_pointer(&query) : NULL;
}

void sheaf_query_free(sheaf_query *query) {
    if (!query) return;
    sheaf_duckdb.destroy_result(&query->result);
    sheaf_duckdb.destroy_prepare(&query->statement);
    sheaf_duckdb.disconnect(&query->connection);
    g_free(query);
}

bool sheaf_query_fetch(sheaf_query *query, duckdb_chunk **chunk, GError **error) {
    *chunk = sheaf_duckdb.fetch_chunk(query->result);
    const char *cause = *chunk ? NULL : sheaf_duckdb.result_error(&query->result);
    return !cause || refuse_with(cause, error);
}
