/* sheaf member, which is how a supervisor starts its child. Users have no need of it. */
#include "launch/processes/member.h"

#include <stdlib.h>

#include "launch/commands/command.h"
#include "launch/run/secret.h"
#include "launch/run/signals.h"

static int member(const sheaf_arguments *arguments, GError **error) {
    char *const *word = arguments->operands;
    sheaf_member_orders orders = {
        .folder = word[0],
        .owner = {sheaf_role_named(word[1]), atoi(word[2])},
        .incarnation = (uint32_t)atoi(word[3]),
        .threads = atoi(word[4]),
        .coordinator = word[5],
        .address = word[6],
        .session = g_ascii_strtoull(word[7], NULL, 10),
        .secret = g_getenv(SHEAF_TOKEN),
    };
    if (orders.secret || sheaf_refuse(error, "only `sheaf node` and `sheaf train` start members"))
        sheaf_run_member(&orders, &sheaf_signals_catch()->stop, error);
    return 0;
}

const sheaf_command sheaf_command_member = {
    .name = "member",
    .operands = "RUN ROLE RANK LIFE THREADS COORDINATOR ADDRESS SESSION",
    .flags = "",
    .run = member};
