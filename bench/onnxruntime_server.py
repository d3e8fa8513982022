"""The peer of `sheaf serve`: onnxruntime on an export, behind a Python HTTP server.

    python onnxruntime_server.py MODEL.onnx    prints http://HOST:PORT, and serves until SIGTERM

It is made to be as fast as Python allows. There is no framework: a process for each core reads
requests straight from its sockets, and parses them with RapidJSON. It checks nothing.
"""

import asyncio
import os
import re
import signal
import socket
import sys
from typing import Any

import numpy as np
import onnxruntime
import rapidjson

DTYPES = {"BYTES": object, "FP32": np.float32, "INT64": np.int64}
LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def open_session(model: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model, options)


def feeds_of(body: bytes) -> dict[str, Any]:
    """An input of one element stands for every row."""
    inputs = rapidjson.loads(body)["inputs"]
    rows = max(tensor["shape"][0] for tensor in inputs)
    return {
        t["name"]: np.array(t["data"], DTYPES[t["datatype"]]).repeat(rows // t["shape"][0])
        for t in inputs
    }


def split_message(buffer: bytearray) -> bytes | None:
    """Takes a whole HTTP message off the buffer, if it has one, and gives its body."""
    start = buffer.find(b"\r\n\r\n") + 4
    length = LENGTH.search(buffer, 0, start) if start > 3 else None
    if not length or len(buffer) < (end := start + int(length[1])):
        return None
    body = bytes(buffer[start:end])
    del buffer[:end]
    return body


class Connection(asyncio.Protocol):
    def __init__(self, session: Any) -> None:
        self.session, self.buffer = session, bytearray()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        while body := split_message(self.buffer):
            (scores,) = self.session.run(None, feeds_of(body))
            output = {"name": "prediction", "datatype": "FP32", "shape": scores.shape}
            reply = rapidjson.dumps({"outputs": [output | {"data": scores.tolist()}]}).encode()
            self.transport.write(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(reply), reply)
            )


async def serve(model: str, listener: socket.socket) -> None:
    session = open_session(model)
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(session), sock=listener
    )
    await server.serve_forever()


def main() -> None:
    """The kernel deals connections out to the processes, as each has a socket at the one port."""
    port, children = 0, []
    for _ in os.sched_getaffinity(0):
        listener = socket.create_server(("127.0.0.1", port), reuse_port=True)
        port = listener.getsockname()[1]
        if not (child := os.fork()):
            asyncio.run(serve(sys.argv[1], listener))
        children.append(child)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    print(f"http://127.0.0.1:{port}", flush=True)
    signal.sigwait([signal.SIGTERM])
    for child in children:
        os.kill(child, signal.SIGTERM)
        os.waitpid(child, 0)


if __name__ == "__main__":
    main()
