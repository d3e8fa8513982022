"""Parquet and JSON lines as pyarrow, DuckDB and pandas write them, against the same rows as CSV."""

import csv
import datetime
import decimal
import json
import random
import uuid

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support import BUILD, SheafCase

ROWS = 12_000
MOMENT = datetime.datetime(2024, 1, 31, 9, 30)
JOB = {
    "data": {
        "train": "rows.csv",
        "label": "y",
        "categorical": ["user", "site"],
        "numeric": ["views", "price"],
        "numeric_transform": "standardize",
        "multi_hot": {"tags": "|"},
    },
    "features": {
        "history": {"type": "list", "separator": "|", "length": 3},
        "liking": {"type": "list", "separator": "|", "weighted": True},
        "content": {"type": "vector", "separator": "|", "length": 3},
        "hour": {"type": "category", "column": "seen", "time": "hour"},
        "band": {"type": "category", "column": "price", "buckets": 5},
    },
    "model": {"type": "deepfm", "hidden": [8]},
    "train": {"batch": 1000},
}


def clicks():
    draw = random.Random(1)

    def column(value, kind):
        return pa.array([None if draw.random() < 0.1 else value() for _ in range(ROWS)], kind)

    def some(item):
        return lambda: [item() for _ in range(draw.randrange(6))]

    def single():
        return float(str(np.float32(draw.gauss(0, 1))))

    pairs = pa.map_(pa.string(), pa.float64())
    return pa.table(
        {
            "y": [draw.random() < 0.3 for _ in range(ROWS)],
            "user": column(lambda: 2**62 + draw.randrange(500), pa.int64()),
            "site": column(lambda: draw.choice(["007", "7", 'a,"b"', "é" * 20]), pa.string()),
            "views": column(lambda: draw.randrange(100), pa.int16()),
            "price": column(lambda: draw.lognormvariate(0, 2), pa.float64()),
            "tags": column(some(lambda: draw.choice("abcdef")), pa.list_(pa.string())),
            "history": column(some(lambda: draw.randrange(90)), pa.large_list(pa.int32())),
            "liking": column(lambda: [(k, single()) for k in draw.sample("uvwxyz", 2)], pairs),
            "content": pa.array([[single() for _ in range(3)] for _ in range(ROWS)]),
            "seen": column(
                lambda: MOMENT + datetime.timedelta(minutes=draw.randrange(9000)),
                pa.timestamp("us"),
            ),
        }
    )


def as_text(value):
    if isinstance(value, list):
        return "|".join(map(as_text, value))
    if isinstance(value, tuple):
        return ":".join(map(as_text, value))
    return "" if value is None else str(value)


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, values)


class Formats(SheafCase):
    table = clicks()

    def write_csv(self, name, rows):
        with open(self.folder / name, "w", newline="") as out:
            lines = ([as_text(value) for value in row.values()] for row in rows)
            csv.writer(out).writerows([rows[0].keys(), *lines])

    def train_on_csv(self):
        self.write_csv("rows.csv", self.table.to_pylist())
        self.write_job(JOB)
        self.trained = self.train()
        self.expected = self.predict("rows.csv")

    def predict(self, path, run=None):
        return self.sheaf("predict", run or self.trained, path, "--raw").stdout

    def assert_same_rows(self, path, train=False):
        self.assertTrue(self.predict(path) == self.expected, f"{path} is read otherwise")
        if train:
            run = self.train("--set", f"data.train={path}")
            self.assertTrue(self.predict("rows.csv", run) == self.expected, "another model")

    def duckdb(self, sql, table=None):
        with duckdb.connect() as connection:
            connection.register("clicks", self.table if table is None else table)
            connection.execute(sql.replace("FOLDER", str(self.folder)))

    def test_each_way_that_pyarrow_writes(self):
        self.train_on_csv()
        encodings = {
            "user": "DELTA_BINARY_PACKED",
            "site": "DELTA_BYTE_ARRAY",
            "price": "BYTE_STREAM_SPLIT",
        }
        for options in [
            *({"compression": c} for c in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]),
            {"use_dictionary": False, "column_encoding": encodings},
            {"dictionary_pagesize_limit": 100, "data_page_size": 500, "data_page_version": "2.0"},
            {"row_group_size": 37, "write_statistics": False},
            {"version": "1.0", "use_deprecated_int96_timestamps": True},
            {"use_compliant_nested_type": False, "write_page_index": True},
            {"write_page_checksum": True, "data_page_size": 500, "data_page_version": "2.0"},
        ]:
            with self.subTest(**options):
                pq.write_table(self.table, self.folder / "rows.parquet", **options)
                self.assert_same_rows("rows.parquet", train="row_group_size" in options)

    def test_each_way_that_duckdb_writes(self):
        self.train_on_csv()
        codecs = ["uncompressed", "snappy", "gzip", "brotli", "lz4", "zstd"]
        for options in [
            *(f"CODEC '{c}'" for c in codecs),
            "PARQUET_VERSION v2, ROW_GROUP_SIZE 2048",
        ]:
            with self.subTest(options):
                self.duckdb(f"COPY clicks TO 'FOLDER/rows.parquet' ({options})")
                self.assert_same_rows("rows.parquet")

    def test_other_types_for_the_same_values(self):
        self.train_on_csv()
        entries = pa.list_(pa.struct([("id", pa.string()), ("weight", pa.float32())]))
        table = self.table
        for name, values in {
            "y": table["y"].cast(pa.float32()),
            "user": table["user"].cast(pa.decimal128(21, 2)),
            "site": table["site"].dictionary_encode(),
            "views": table["views"].cast(pa.string()),
            "tags": table["tags"].cast(pa.list_(pa.binary())),
            "history": table["history"].cast(pa.list_(pa.float64())),
            "liking": pa.array(table["liking"].to_pylist(), entries),
            "content": table["content"].cast(pa.list_(pa.float32(), 3)),
            "seen": table["seen"].cast(pa.timestamp("ms", "Asia/Kolkata")),
        }.items():
            table = with_column(table, name, values)
        unwanted = pa.array([[[{"a": datetime.timedelta(1)}]]] * ROWS)
        pq.write_table(table.append_column("USER", unwanted), self.folder / "rows.parquet")
        self.assert_same_rows("rows.parquet", train=True)

    def test_json_lines_from_python_and_duckdb(self):
        self.train_on_csv()
        rows = self.table.to_pylist()
        sparse = [{k: v for k, v in reversed(row.items()) if v is not None} for row in rows]
        for name, objects in {"nulls.jsonl": rows, "sparse": sparse}.items():
            lines = (json.dumps(row, default=datetime.datetime.isoformat) for row in objects)
            (self.folder / name).write_text("\r\n".join(lines))
            self.assert_same_rows(name, train=True)
        self.duckdb("COPY clicks TO 'FOLDER/rows.json.zst' (FORMAT json, COMPRESSION zstd)")
        self.assert_same_rows("rows.json.zst")

    def test_parts_in_any_column_order_and_through_a_pipe(self):
        self.train_on_csv()
        (self.folder / "parts").mkdir()
        for part, start in enumerate(range(0, ROWS, 5000)):
            names = random.Random(part).sample(self.table.column_names, self.table.num_columns)
            rows = self.table.slice(start, 5000).select(names)
            pq.write_table(rows, self.folder / f"parts/{part}.parquet")
        pq.write_table(self.table.slice(0, 0), self.folder / "parts/1-empty.parquet")
        pq.write_metadata(self.table.schema, self.folder / "parts/_common_metadata")
        self.assert_same_rows("parts", train=True)
        pq.write_table(self.table, self.folder / "rows.parquet")
        piped = 'cat rows.parquet | "$0" train job.yaml --set data.train=- --out piped --servers 2'
        self.command("sh", "-c", piped, BUILD / "sheaf")
        self.assertTrue(self.predict("rows.csv", "piped") == self.expected)

    def test_partitions_from_pyarrow_and_duckdb(self):
        self.train_on_csv()
        pq.write_to_dataset(self.table, self.folder / "arrow", partition_cols=["site", "y"])
        self.duckdb("COPY clicks TO 'FOLDER/duck' (FORMAT parquet, PARTITION_BY (site, y))")
        whole = json.loads(self.sheaf("eval", self.trained, "rows.csv").stdout)
        for path in ["arrow", "duck", "arrow/*/*/*.parquet"]:
            with self.subTest(path):
                lines = sorted(self.predict(path).split())
                self.assertTrue(lines == sorted(self.expected.split()))
                parts = json.loads(self.sheaf("eval", self.trained, path).stdout)
                self.assertAlmostEqual(parts["auc"], whole["auc"])

    def test_a_typed_cell_is_the_category_that_its_text_is(self):
        fraction = MOMENT.replace(microsecond=250000)
        cases = [
            *((pa.array([100], f"{u}int{bits}"), "100") for u in ["", "u"] for bits in [8, 16, 32]),
            (pa.array([2**64 - 1], pa.uint64()), "18446744073709551615"),
            (pa.array([-(2**63)]), "-9223372036854775808"),
            (pa.array([decimal.Decimal(10**30)]), "1" + "0" * 30),
            (pa.array([decimal.Decimal("-1.25")]), "-1.25"),
            (pa.array([0.1], pa.float32()), "0.1"),
            (pa.array([7.0]), "7"),
            (pa.array([float("nan")]), ""),
            (pa.nulls(1), ""),
            (pa.array([True]), "true"),
            (pa.array([" padded\u00a0"], pa.large_string()), "padded"),
            (pa.array([b"four"], pa.binary(4)), "four"),
            (pa.array([uuid.UUID(int=5).bytes], pa.uuid()), str(uuid.UUID(int=5))),
            (pa.array([MOMENT.date()]), "2024-01-31"),
            (pa.array([MOMENT.time()]), "09:30:00"),
            (pa.array([MOMENT], pa.timestamp("s", "America/Lima")), "2024-01-31 09:30:00"),
            (pa.array([fraction], pa.timestamp("ms")), "2024-01-31 09:30:00.25"),
            (pa.array([1], pa.timestamp("ns")), "1970-01-01 00:00:00.000000001"),
        ]
        (self.folder / "typed").mkdir()
        for i, (values, _) in enumerate(cases):
            nested = pa.StructArray.from_arrays([values], ["id"])
            pq.write_table(pa.table({"user": nested}), self.folder / f"typed/{i:02}.parquet")
        self.write_csv("rows.csv", [{"y": i, "user.id": text} for i, (_, text) in enumerate(cases)])
        data = {"train": "rows.csv", "label": "y", "categorical": ["user.id"]}
        plain = {"type": "sgd", "lr": 0.1}
        self.write_job({"data": data, "model": {"type": "fm"}, "loss": "mse", "optimizer": plain})
        self.trained = self.train()
        expected = self.predict("rows.csv")
        self.assertGreater(len(set(expected.split())), 15)
        zoned = self.command(
            "env", "TZ=Asia/Tokyo", BUILD / "sheaf", "predict", self.trained, "typed"
        )
        self.assertEqual(zoned.stdout.split()[1:], expected.split()[1:])

    def refusal(self, table=None, **options):
        if table is not None:
            pq.write_table(table, self.folder / "bad.parquet", **options)
        return self.sheaf("eval", self.trained, "bad.parquet", status=2).stderr

    def test_what_cannot_serve_is_named_by_file_column_and_row(self):
        self.train_on_csv()
        for name, value in [
            ("tags", [["a"]]),
            ("user", {"a": 1}),
            ("user", [1, 2]),
            ("price", MOMENT),
            ("price", float("inf")),
            ("price", decimal.Decimal(10**45)),
        ]:
            with self.subTest(name=name, value=value):
                table = with_column(self.table, name, pa.array([value] * ROWS))
                self.assertRegex(self.refusal(table), f"bad.parquet:1: .*{name}")
        views = pa.array(["many" if row == 9000 else "1" for row in range(ROWS)])
        refusal = self.refusal(with_column(self.table, "views", views), row_group_size=700)
        self.assertRegex(refusal, "bad.parquet:9001: .*views")

    def test_damage_is_named_by_file_column_and_row(self):
        self.train_on_csv()
        path = self.folder / "bad.parquet"

        def overwrite(offset, count, **options):
            pq.write_table(self.table, path, row_group_size=3000, use_dictionary=False, **options)
            chunk = pq.read_metadata(path).row_group(3).column(4)
            with open(path, "r+b") as file:
                file.seek(chunk.data_page_offset + offset)
                file.write(b"\x3f" * count)

        overwrite(0, 200)
        self.assertRegex(self.refusal(), r'bad.parquet:[6-9]\d\d\d: column "price"')
        overwrite(5000, 1, compression="none", write_page_checksum=True)
        self.assertRegex(self.refusal(), 'bad.parquet:9001: column "price".*checksum')
        whole = path.read_bytes()
        for damaged in [
            b"",
            whole[:4],
            whole[: len(whole) // 2],
            whole[:-1],
            whole[:99] + whole[-8:],
        ]:
            path.write_bytes(damaged)
            self.assertIn("bad.parquet:1: the Parquet file cannot be read", self.refusal())
