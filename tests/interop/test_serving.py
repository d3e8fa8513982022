"""`sheaf serve` against NVIDIA's tritonclient, over HTTP and gRPC."""

import csv
import io
import os
import random
import subprocess
import threading
import time

import numpy as np
import onnx
import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http
from onnx import TensorProto, helper, numpy_helper
from support import BUILD, SheafCase, runtime_of
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ROWS = 70
JOB = {
    "data": {"train": "rows.csv"},
    "features": {
        "user": "category",
        "item": {"type": "category", "table": "items"},
        "history": {"type": "list", "table": "items", "pooling": "attention", "query": "item"},
        "price": {"type": "number", "transform": "standardize"},
        "band": {"type": "category", "column": "price", "buckets": 3},
        "hour": {"type": "category", "column": "at", "time": "hour"},
        "user_hour": {"type": "cross", "of": ["user", "hour"]},
        "content": {"type": "vector", "length": 2},
    },
    "tasks": {
        "click": {"label": "y"},
        "genre": {"label": "genre", "loss": "softmax", "classes": ["a", "b"]},
    },
    "model": {"type": "mmoe", "hidden": [8], "tower": [4], "init_std": 0.5},
    "train": {"batch": 32},
}


def make_columns():
    draw = random.Random(1)

    def column(dtype, make):
        return np.array([make() for _ in range(ROWS)], dtype)

    return {
        "user": column(object, lambda: draw.choice(["ann", "zoë", 'a "b", c', "", "7"])),
        "item": column(object, lambda: str(draw.randrange(9))),
        "history": column(object, lambda: "|".join(draw.sample("12345678", draw.randrange(4)))),
        "price": column(np.float32, lambda: draw.choice([np.nan, draw.randrange(999) / 10])),
        "at": column(np.int64, lambda: draw.randrange(2**31)),
        "content": column(np.float32, lambda: [draw.random(), draw.random()]),
    }


def tensors(protocol, columns, **how):
    return [
        protocol.InferInput(name, cells.shape, np_to_triton_dtype(cells.dtype)).set_data_from_numpy(
            cells, **how
        )
        for name, cells in columns.items()
    ]


class Serving(SheafCase):
    def write_rows(self, columns, name="rows.csv"):
        labels = {"y": np.arange(ROWS) % 2, "genre": ["a", "b", "b", "a", "b"] * (ROWS // 5)}
        with (self.folder / name).open("w", newline="") as file:
            table = columns | labels
            csv.writer(file).writerow(table)
            for row in zip(*table.values(), strict=True):
                csv.writer(file).writerow(" ".join(map(str, np.atleast_1d(cell))) for cell in row)

    def predictions(self, run, name="rows.csv", *flags):
        header, *rows = csv.reader(io.StringIO(self.sheaf("predict", run, name, *flags).stdout))
        return dict(zip(header, np.array(rows, np.float32).T, strict=True))

    def serve(self, run, *flags, **environment):
        process = subprocess.Popen(
            [BUILD / "sheaf", "serve", run, "--port=0", "--grpc-port=0", *flags],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
        )
        self.addCleanup(self.end, process)
        self.addresses = {
            protocol: process.stdout.readline().strip().removeprefix(scheme)
            for protocol, scheme in ((triton_http, "http://"), (triton_grpc, "grpc://"))
        }
        return {protocol: self.enterContext(self.connect(protocol)) for protocol in self.addresses}

    def connect(self, protocol):
        if protocol is triton_http:
            return protocol.InferenceServerClient(self.addresses[protocol])
        direct = [("grpc.enable_http_proxy", 0)]
        return protocol.InferenceServerClient(self.addresses[protocol], channel_args=direct)

    def end(self, process):
        with process:
            process.terminate()
            self.assertEqual(process.wait(20), 0)

    def assert_result(self, result, expected):
        for name, numbers in expected.items():
            np.testing.assert_array_equal(result.as_numpy(name), numbers, strict=True)

    def built_in_run(self):
        columns = make_columns()
        self.write_rows(columns)
        self.write_job(JOB)
        return columns, self.train()

    def test_every_way_to_send_gets_the_bits_of_predict(self):
        columns, run = self.built_in_run()
        expected = self.predictions(run)
        one_user = {name: columns[name][:1] for name in ("user", "history", "at", "content")}
        repeated = {name: cells.repeat(ROWS, 0) for name, cells in one_user.items()}
        self.write_rows(columns | repeated, "candidates.csv")
        clients = self.serve(run)
        for protocol, client in clients.items():
            result = client.infer("sheaf", tensors(protocol, columns), "3", request_id="r1")
            self.assert_result(result, expected)
            result = client.infer("sheaf", tensors(protocol, columns | one_user))
            self.assert_result(result, self.predictions(run, "candidates.csv"))
            wanted = [protocol.InferRequestedOutput("genre:b")]
            result = client.infer("sheaf", tensors(protocol, columns), outputs=wanted)
            self.assert_result(result, {"genre:b": expected["genre:b"]})
            self.assertIsNone(result.as_numpy("click"))

        http, grpc = clients.values()
        mixed = [triton_http.InferRequestedOutput(name, name != "genre:a") for name in expected]
        for packing in (None, "gzip", "deflate"):
            inputs = tensors(triton_http, columns, binary_data=packing == "gzip")
            how = {"outputs": mixed, "request_id": "é", "request_compression_algorithm": packing}
            result = http.infer("sheaf", inputs, **how)
            self.assert_result(result, expected)
        reply = result.get_response()
        self.assertEqual((reply["id"], reply["model_version"]), ("é", "3"))
        with self.assertRaisesRegex(InferenceServerException, "'gzip' is disabled"):
            grpc.infer("sheaf", tensors(triton_grpc, columns), compression_algorithm="gzip")

        request = service_pb2.ModelInferRequest(model_name="sheaf", id="r2")
        for name, cells in columns.items():
            datatype = np_to_triton_dtype(cells.dtype)
            contents = request.inputs.add(name=name, datatype=datatype, shape=cells.shape).contents
            elements = [cell.encode() for cell in cells] if datatype == "BYTES" else cells.ravel()
            getattr(contents, f"{datatype.lower()}_contents").extend(elements)
        reply = grpc._client_stub.ModelInfer(request)
        self.assertEqual((reply.id, reply.model_version), ("r2", "3"))
        np.testing.assert_array_equal(reply.outputs[0].contents.fp32_contents, expected["click"])

        narrow = {"item": columns["item"].astype(np.uint8), "price": np.float16([12.5])}
        wide = columns | {"price": np.float64([12.5])}
        self.assert_result(
            grpc.infer("sheaf", tensors(triton_grpc, columns | narrow)),
            {"click": grpc.infer("sheaf", tensors(triton_grpc, wide)).as_numpy("click")},
        )

    def test_metadata_is_the_exports_and_refusals_name_their_cause(self):
        columns, run = self.built_in_run()
        self.sheaf("export", run, "--onnx", "model.onnx")
        exported = runtime_of(self.folder / "model.onnx")
        datatypes = {"tensor(string)": "BYTES", "tensor(float)": "FP32", "tensor(int64)": "INT64"}
        clients = self.serve(run, "--max-bytes=50000", SHEAF_SERVE_TOKEN="sesame")
        for protocol, client in clients.items():
            as_json = {"as_json": True} if protocol is triton_grpc else {}
            token = {"headers": {"authorization": "Bearer sesame"}}
            self.assertTrue(client.is_server_live() and client.is_server_ready())
            self.assertTrue(client.is_model_ready("sheaf", **token))
            self.assertFalse(client.is_model_ready("sheaf", "2", **token))
            self.assertEqual(client.get_server_metadata(**token, **as_json)["name"], "sheaf")
            metadata = client.get_model_metadata("sheaf", **token, **as_json)
            for side in ("inputs", "outputs"):
                self.assertEqual(
                    [(t["name"], t["datatype"], [*map(int, t["shape"])]) for t in metadata[side]],
                    [
                        (t.name, datatypes[t.type], [-1, *t.shape[1:]])
                        for t in getattr(exported, f"get_{side}")()
                    ],
                )
            for model, change, how, cause in (
                ("sheaf", {}, {}, "(401|UNAUTHENTICATED).*SHEAF_SERVE_TOKEN"),
                ("other", {}, token, '(404|NOT_FOUND).*"other"'),
                ("sheaf", {"user": np.array([b"\xff"], object)}, token, '"user".*not UTF-8'),
                ("sheaf", {"price": np.float32([np.inf])}, token, '(400|INVALID_ARG).*"price"'),
                ("sheaf", {"price": np.zeros(10**6)}, token, "(413|RESOURCE_EXHAUSTED).*50000"),
            ):
                with self.assertRaisesRegex(InferenceServerException, cause):
                    client.infer(model, tensors(protocol, columns | change), **how)

    def test_an_imported_model_takes_raw_columns(self):
        weights = np.random.default_rng(1).normal(size=(2, 5, 1)).astype(np.float32)
        graph = helper.make_graph(
            [
                helper.make_node("Gather", ["users", "user"], ["u"]),
                helper.make_node("Gather", ["slots", "slot"], ["s"]),
                helper.make_node("Mul", ["u", "price"], ["p"]),
                helper.make_node("Add", ["p", "s"], ["logit"]),
            ],
            "ranker",
            [
                helper.make_tensor_value_info("user", TensorProto.INT64, ["batch"]),
                helper.make_tensor_value_info("slot", TensorProto.INT64, ["batch"]),
                helper.make_tensor_value_info("price", TensorProto.FLOAT, ["batch", 1]),
            ],
            [helper.make_tensor_value_info("logit", TensorProto.FLOAT, ["batch", 1])],
            [*map(numpy_helper.from_array, weights, ["users", "slots"])],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, self.folder / "model.onnx")
        raw = make_columns()
        numbers = {"slot": np.arange(ROWS) % 5, "price": raw["price"]}
        for user, features in ((raw["user"], {"user": "category"}), (np.arange(ROWS) % 3, None)):
            columns = numbers | {"user": user}
            self.write_rows(columns)
            self.write_job(
                {
                    "data": {"train": "rows.csv", "label": "y"},
                    "model": {"onnx": "model.onnx", "inputs": {name: name for name in columns}},
                    **({"features": features} if features else {}),
                }
            )
            run = self.train()
            for protocol, client in self.serve(run).items():
                result = client.infer("sheaf", tensors(protocol, columns))
                self.assert_result(result, self.predictions(run))
                with self.assertRaisesRegex(InferenceServerException, 'row 6: column "slot"'):
                    client.infer("sheaf", tensors(protocol, columns | {"slot": np.arange(ROWS)}))

    def test_a_tower_takes_its_own_columns_and_gives_one_vector(self):
        columns = make_columns()
        self.write_rows(columns)
        features = {"user": "category", "item": "category", "price": "number"}
        model = {"type": "two_tower", "query": ["user"], "item": ["item", "price"], "hidden": [3]}
        self.write_job(
            {"data": JOB["data"], "features": features, "model": model, "train": JOB["train"]}
        )
        run = self.train()
        for flags, names in (([], features), (["--tower=item"], model["item"])):
            expected = self.predictions(run, "rows.csv", *flags)
            if flags:
                expected = {"vector": np.stack([*expected.values()], 1)}
            for protocol, client in self.serve(run, *flags).items():
                inputs = tensors(protocol, {name: columns[name] for name in names})
                self.assert_result(client.infer("sheaf", inputs), expected)

    def test_no_request_fails_through_100_changes_of_model(self):
        columns, first = self.built_in_run()
        second = self.train("--set=train.epochs=2")
        steps = {"3": first, "6": second}
        expected = {step: self.predictions(run)["click"] for step, run in steps.items()}
        link = self.folder / "served"
        link.symlink_to(first)
        watcher = self.serve(link)[triton_grpc]
        done, outcomes = threading.Event(), []

        def keep_asking(protocol):
            inputs = tensors(protocol, columns)
            as_json = {"as_json": True} if protocol is triton_grpc else {}
            with self.connect(protocol) as client:
                while not done.wait(0.005):
                    try:
                        result = client.infer("sheaf", inputs)
                        step = result.get_response(**as_json)["model_version"]
                        same = np.array_equal(result.as_numpy("click"), expected[step])
                        outcomes.append((protocol.__name__, step, same))
                    except Exception as failure:
                        outcomes.append(failure)

        askers = [threading.Thread(target=keep_asking, args=[p]) for p in [*self.addresses] * 2]
        for asker in askers:
            asker.start()
        self.addCleanup(done.set)
        deadline = time.monotonic() + 100
        for step in ["6", "3"] * 50:
            link.with_name("next").symlink_to(steps[step])
            link.with_name("next").replace(link)
            while not watcher.is_model_ready("sheaf", step):
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.01)
        done.set()
        for asker in askers:
            asker.join()
        self.assertEqual(
            set(outcomes), {(p.__name__, step, True) for p in self.addresses for step in steps}
        )
