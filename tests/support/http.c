#include "tests/support/http.h"

#include <arpa/inet.h>
#include <errno.h>
#include <unistd.h>

static int port_after(const char *output, const char *scheme) {
    const char *line = strstr(output, scheme);
    return line ? (int)strtol(strchr(line + strlen(scheme), ':') + 1, NULL, 10) : 0;
}

server await_server(process *p) {
    await(strchr(get_file(p->out), '\n'));
    const char *output = get_file(p->out);
    expect(g_str_has_prefix(output, "http://"), "the first line is: %s", output);
    return (server){.process = p,
                    .port = port_after(output, "http://"),
                    .grpc_port = port_after(output, "grpc://")};
}

static void set_timeout(int socket, double seconds) {
    struct timeval limit = {.tv_sec = (time_t)seconds, .tv_usec = (long)(fmod(seconds, 1) * 1e6)};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

static FILE *open_connection(int port) {
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    expect(!connect(descriptor, (struct sockaddr *)&address, sizeof address), "port %d: %s", port,
           g_strerror(errno));
    set_timeout(descriptor, 30);
    return fdopen(descriptor, "r");
}

FILE *connect_to(int port) {
    return keep(open_connection(port), fclose);
}

bool send_bytes(FILE *connection, const void *data, size_t bytes) {
    return send(fileno(connection), data, bytes, MSG_NOSIGNAL) == (ssize_t)bytes;
}

bool is_closed_within(FILE *connection, double seconds) {
    char unwanted[256];
    ssize_t got = 0;
    set_timeout(fileno(connection), seconds);
    do got = read(fileno(connection), unwanted, sizeof unwanted);
    while (got > 0);
    return !got || errno == ECONNRESET;
}

char *http_request(const char *method, const char *path, const char *headers, const char *body) {
    return text("%s %s HTTP/1.1\r\nHost: test\r\nContent-Length: %zu\r\n%s\r\n%s", method, path,
                strlen(body), headers, body);
}

http_reply read_reply(FILE *connection) {
    g_autoptr(GString) headers = g_string_new(NULL);
    char line[1024];
    while (fgets(line, sizeof line, connection) && !g_str_equal(line, "\r\n"))
        g_string_append(headers, line);
    const char *length = strstr(headers->str, "Content-Length: ");
    expect(length, "there was no reply but: %s", headers->str);
    size_t bytes = strtoul(strchr(length, ' '), NULL, 10);
    char *body = keep(g_malloc0(bytes + 1), g_free);
    assert_int_equal(fread(body, 1, bytes, connection), bytes);
    return (http_reply){.status = (int)strtol(headers->str + strlen("HTTP/1.1"), NULL, 10),
                        .headers = text("%s", headers->str),
                        .body = body};
}

http_reply ask(int port, const char *request) {
    FILE *connection = open_connection(port);
    assert_true(send_bytes(connection, request, strlen(request)));
    http_reply reply = read_reply(connection);
    fclose(connection);
    return reply;
}
