#include "launch/plan/providers.h"

#include <string.h>

#include "launch/plan/saved.h"
#include "optim/update.h"

static bool choose_isa(sheaf_isa *isa, GError **error) {
    static const char *const names[] = {"plain", "avx2", "avx512"};
    const char *cap = g_getenv("SHEAF_ISA");
    *isa = sheaf_isa_best();
    for (sheaf_isa i = 0; cap && i < G_N_ELEMENTS(names); i++)
        if (g_str_equal(cap, names[i])) {
            *isa = MIN(*isa, i);
            return true;
        }
    return !cap || sheaf_refuse(error, "SHEAF_ISA must be plain, avx2 or avx512, not \"%s\"", cap);
}

enum { BUILT_IN = 4 };

static bool add_named(const sheaf_job *job, const char *name, const sheaf_provider *built_in,
                      GArray *chosen, GError **error) {
    guint before = chosen->len;
    for (size_t i = 0; i < BUILT_IN; i++)
        if (g_str_equal(name, built_in[i].name)) g_array_append_val(chosen, built_in[i]);
    if (chosen->len > before) return true;
    if (g_str_equal(name, "cuda"))
        return sheaf_job_refuse(
            job, "runtime.providers", error,
            "names \"cuda\", which comes first once runtime.device is cuda; set that instead");
    if (!strchr(name, '/'))
        return sheaf_job_refuse(
            job, "runtime.providers", error,
            "names \"%s\", but there are fused, openblas, reference and paths of plug-ins", name);
    g_array_set_size(chosen, before + 1);
    if (sheaf_provider_load(name, &g_array_index(chosen, sheaf_provider, before), error))
        return true;
    g_prefix_error(error, "%s: runtime.providers: ",
                   sheaf_settings_origin(job->settings, "runtime.providers"));
    return false;
}

/* A built-in provider that the plan names is there for those nodes, whether listed or not. */
static bool check_pins(const sheaf_job *job, const sheaf_graph *graph, const char **assignment,
                       const sheaf_provider *built_in, GArray *chosen, GError **error) {
    g_array_append_vals(chosen, built_in, BUILT_IN);
    for (int i = 0; i < graph->n_nodes; i++) {
        bool there = !assignment[i];
        for (guint p = 0; p < chosen->len && !there; p++)
            there = g_str_equal(g_array_index(chosen, sheaf_provider, p).name, assignment[i]);
        if (!there && g_str_equal(assignment[i], "cuda"))
            return sheaf_job_refuse(job, "runtime.plan", error,
                                    "gives nodes to a card, but runtime.device is cpu");
        if (!there)
            return sheaf_job_refuse(
                job, "runtime.plan", error,
                "gives nodes to \"%s\", which no plug-in in runtime.providers is called",
                assignment[i]);
    }
    return true;
}

/* Fills `built_in`, and gives the job's providers in their order. */
static GArray *choose_providers(const sheaf_job *job, sheaf_provider *built_in, GError **error) {
    sheaf_isa isa = SHEAF_ISA_PLAIN;
    if (!choose_isa(&isa, error)) return NULL;
    const sheaf_provider all[BUILT_IN] = {sheaf_provider_fused_updates(isa),
                                          sheaf_provider_fused(isa), sheaf_provider_openblas(),
                                          sheaf_provider_reference()};
    memcpy(built_in, all, sizeof all);
    g_autoptr(GArray) chosen = g_array_new(false, false, sizeof(sheaf_provider));
    for (GStrv name = job->providers; *name; name++)
        if (!add_named(job, *name, built_in, chosen, error)) return NULL;
    g_array_append_val(chosen, built_in[BUILT_IN - 1]);
    return g_steal_pointer(&chosen);
}

bool sheaf_providers_put_first(sheaf_job *job, char *const *plug_ins, GError **error) {
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (; plug_ins && *plug_ins; plug_ins++) {
        g_autofree char *path = g_canonicalize_filename(*plug_ins, NULL);
        if (!sheaf_provider_load(path, &(sheaf_provider){0}, error)) {
            g_prefix_error(error, "--plug-in: ");
            return false;
        }
        g_strv_builder_add(names, path);
    }
    g_strv_builder_addv(names, (const char **)job->providers);
    g_strfreev(job->providers);
    job->providers = g_strv_builder_end(names);
    return true;
}

bool sheaf_providers_offer_calls(const sheaf_job *job, sheaf_model *model, GError **error) {
    if (!model->calls->len) return true;
    sheaf_provider built_in[BUILT_IN];
    g_autoptr(GArray) chosen = choose_providers(job, built_in, error);
    if (!chosen) return false;
    sheaf_pass_offer_calls(model->graph, model->calls, &g_array_index(chosen, sheaf_provider, 0),
                           (int)chosen->len);
    return true;
}

bool sheaf_providers_assign(const sheaf_job *job, sheaf_program program, sheaf_graph *graph,
                            const char **assignment, GError **error) {
    sheaf_provider built_in[BUILT_IN];
    g_autoptr(GArray) chosen = choose_providers(job, built_in, error);
    if (!chosen) return false;
    sheaf_provider cuda = job->uses_card ? sheaf_provider_cuda(graph, sheaf_job_card_holdings(job))
                                         : (sheaf_provider){0};
    G_GNUC_UNUSED g_autofree const void *cuda_data = cuda.data;
    if (job->uses_card) g_array_prepend_val(chosen, cuda);
    g_autofree const char **pins = g_new0(const char *, (size_t)graph->n_nodes + 1);
    assignment = assignment ?: pins;
    if (job->plan_path && !(sheaf_saved_read(job->plan_path, program, graph, assignment, error) &&
                            check_pins(job, graph, assignment, built_in, chosen, error)))
        return false;
    return sheaf_pass_assign(graph, &g_array_index(chosen, sheaf_provider, 0), (int)chosen->len,
                             assignment, error);
}
