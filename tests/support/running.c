#include "tests/support/running.h"

#include <unistd.h>

#include "rpc/address.h"

json_t *run_status(void) {
    return parse_json(sheaf_ok("status run"));
}

bool trains_after(int recoveries) {
    json_t *now = run_status();
    return g_str_equal(json_string_value(json_at(now, "state")), "training") &&
           json_integer_value(json_object_get(now, "recoveries")) >= recoveries;
}

void assert_as_if_undisturbed(const char *train) {
    assert_int_equal(survivors_of("run"), 0);
    int steps = (int)summary("run", "steps") + 1;
    sheaf_ok("%s --set train.steps=%d --resume", train, steps);
    sheaf_ok("%s --set train.steps=%d --out calm", train, steps);
    assert_same_run("run", "calm");
}

/* A port that the kernel gave could be given again meanwhile, so these lie below its range. */
int free_port(void) {
    static int taken;
    for (;;) {
        int port = 10000 + (getpid() * 50 + taken++) % 10000;
        if (sheaf_port_check(SHEAF_LOOPBACK, port, NULL)) return port;
    }
}
