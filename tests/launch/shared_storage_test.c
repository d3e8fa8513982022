/* Hosts that see one folder through caches, as under NFS. Each host is a bindfs mount, in
 * namespaces of the test's own, and the tests are skipped where those cannot be made. */
#include "tests/support/program.h"

/* Runs `script` with $node set to the start of a node's command, and with the folders coordinator,
 * worker and server showing `store`. Each mount's daemon is in $pid_HOST. */
static process *run_on_hosts(const char *script) {
    write_click_job(200);
    put_file("hosts.sh",
             text("set -e; mkdir store\n"
                  "trap 'kill -CONT $daemons; kill $daemons' EXIT\n"
                  "for host in coordinator worker server; do mkdir $host\n"
                  "  bindfs -f --no-allow-other -o "
                  "negative_timeout=600,entry_timeout=600,attr_timeout=600 store $host &\n"
                  "  daemons=\"$daemons $!\"; eval pid_$host=$!\n"
                  "  until mountpoint -q $host; do kill -0 $! || exit 77; sleep 0.02; done\n"
                  "done\n"
                  "sheaf='%s'\n"
                  "node() { host=$1; shift; timeout 100 \"$sheaf\" node job.yaml --servers 1 "
                  "--host 127.0.0.1 --role $host --out $host/run --resume \"$@\"; }\n"
                  "%s",
                  build_path("sheaf"), script));
    if (finish(start_command("unshare -Urm test -w /dev/fuse"))->status) skip();
    process *p = finish(start_command("unshare -Urm sh hosts.sh"));
    if (p->status == 77) skip();
    return p;
}

/* The nodes come first, and so look in vain for the folder, the address and the secret. */
TEST(a_job_trains_resumes_and_is_scored_under_cached_names) {
    assert_exit(
        run_on_hosts(
            "for epochs in 1 2 3; do\n"
            "  flags=\"--trace --set train.checkpoint_every=3 --set train.epochs=$epochs\"\n"
            "  node worker $flags & worker=$!\n"
            "  node server $flags & server=$!\n"
            "  sleep 0.3; node coordinator $flags; wait $worker; wait $server\n"
            "  \"$sheaf\" predict worker/run clicks.csv > predicted\n"
            "done\n"),
        0, "Resuming after step 8");
    sheaf_ok("train job.yaml --set train.epochs=3 --servers 1 --out local");
    assert_same_run("store/run", "local");
    assert_string_equal(get_file("predicted"), sheaf_ok("predict local clicks.csv"));
}

TEST(a_server_whose_storage_stops_answering_is_named) {
    assert_exit(
        run_on_hosts(
            "flags='--set train.checkpoint_every=20 --set train.epochs=1000000 --set "
            "cluster.peer_timeout=3 --set cluster.max_restarts=0'\n"
            "node worker $flags & node server $flags &\n"
            "node coordinator $flags & coordinator=$!\n"
            "until [ -s store/run/metrics.jsonl ]; do kill -0 $coordinator; sleep 0.05; done\n"
            "kill -STOP $pid_server\n"
            "wait $coordinator\n"),
        1,
        text("sheaf: server:0 on %s has waited 3 s (cluster.peer_timeout) for ",
             g_get_host_name()));
}

TEST_MAIN(CASE(a_job_trains_resumes_and_is_scored_under_cached_names),
          CASE(a_server_whose_storage_stops_answering_is_named))
