#include "launch/plan/providers.h"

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

bool sheaf_providers_assign(const sheaf_job *job, sheaf_graph *graph, GError **error) {
    sheaf_isa isa = SHEAF_ISA_PLAIN;
    if (!choose_isa(&isa, error)) return false;
    const sheaf_provider built_in[] = {sheaf_provider_fused_updates(isa), sheaf_provider_fused(isa),
                                       sheaf_provider_openblas(), sheaf_provider_reference()};
    g_autoptr(GArray) chosen = g_array_new(false, false, sizeof(sheaf_provider));
    for (GStrv name = job->providers; *name; name++) {
        guint before = chosen->len;
        for (size_t i = 0; i < G_N_ELEMENTS(built_in); i++)
            if (g_str_equal(*name, built_in[i].name)) g_array_append_val(chosen, built_in[i]);
        if (chosen->len == before)
            return sheaf_job_refuse(job, "runtime.providers", error,
                                    "names \"%s\", but there are fused, openblas and reference",
                                    *name);
    }
    g_array_append_val(chosen, built_in[G_N_ELEMENTS(built_in) - 1]);
    return sheaf_pass_assign(graph, &g_array_index(chosen, sheaf_provider, 0), (int)chosen->len,
                             error);
}
