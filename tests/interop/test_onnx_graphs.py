"""Small ONNX graphs: results against onnxruntime, and gradients by its finite differences."""

import json

import numpy as np
import onnx
from onnx import numpy_helper, parser
from support import BUILD, SheafCase, losses, runtime_of

SHAPES = {"a": (2, 3, 4), "b": (3, 4), "c": (4,), "s": (3, 3)}
UNARY = """Abs Neg Relu Exp Sin Cos Erf Tanh Sigmoid Softplus LeakyRelu Elu Selu Gelu HardSwish Mish
Atan Floor Softmax LogSoftmax"""
REDUCTIONS = "Sum Mean Max Min Prod L1 L2 SumSquare LogSumExp"
EQUATIONS = ["ijk,jk->i", "ijk,jk", "...jk,lk->...lj", "ijk,lm->mi", "ijk,jk,k->kj", "ijk->ik"]


def ints(name, *values):
    return f"{name} = Constant <value_ints = {list(values)}> ()\n"


def recurrent(op, gates, attributes, outputs="y", more=""):
    """Four steps of three examples in two directions, with a state of two, all tiled from `a`."""
    shapes = {"x": (4, 3, 2), "v": (2, 2 * gates, 2), "r": (2, 2 * gates, 2)}
    shapes |= {"bias": (2, 4 * gates), "h": (2, 3, 2), "m": (2, 3, 2), "p": (2, 6)}
    body = "flat = Flatten <axis = 0> (a)" + ints("lengths", 4, 0, 2)
    for shift, (name, shape) in enumerate(shapes.items()):
        body += ints(f"{name}_at", *((i * 5 + shift * 7) % 24 for i in range(np.prod(shape))))
        body += ints(f"{name}_shape", *shape)
        body += f"{name}_flat = Gather <axis = 1> (flat, {name}_at) "
        body += f"{name} = Reshape({name}_flat, {name}_shape) "
    return (
        f"{body} narrow = Cast <to = 6> (lengths) {outputs} = {op} <hidden_size = 2, "
        f'direction = "bidirectional"{attributes}> (x, v, r, bias, narrow, h{more})'
    )


BODIES = [
    recurrent("RNN", 1, ', activations = ["Relu", "Sigmoid"]'),
    recurrent("GRU", 3, ", clip = 0.9"),
    recurrent("GRU", 3, ", linear_before_reset = 1", "all, y"),
    recurrent("LSTM", 4, ", clip = 1.1", more=", m, p"),
    recurrent("LSTM", 4, "", "all, last, y", ", m, p"),
    *(
        "k = ArgMax <axis = 1, keepdims = 0> (a) t = Neg(a) e = Exp(s) "
        + ints("j", 0)
        + "v = ReduceSum <keepdims = 0> (e, j) "
        f'y = {op} <reduction = "{reduction}", ignore_index = 1> (t, k, v)'
        for op, reduction in (
            ("SoftmaxCrossEntropyLoss", "mean"),
            ("NegativeLogLikelihoodLoss", "sum"),
        )
    ),
    ints("k", 6, 1, 2) + "v = Reshape(b, k) "
    'y = Conv <group = 3, auto_pad = "SAME_LOWER", strides = [3]> (a, v)',
    "e = SequenceEmpty() n = Neg(b) k = Constant <value_int = 0> () p = SequenceInsert(e, b) "
    "q = SequenceInsert(p, n, k) y = ConcatFromSequence <axis = -1, new_axis = 1> (q)",
    *(f"y = {op}(a)" for op in UNARY.split()),
    *(f"p = Exp(a) y = {op}(p)" for op in ("Sqrt", "Log", "Reciprocal")),
    *(
        f"p = Exp(b) y = {op}(a, p)"
        for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu", "Mod <fmod = 1>")
    ),
    *(ints("k", 0, -1) + f"y = Reduce{op} <keepdims = 0> (a, k)" for op in REDUCTIONS.split()),
    *(f'y = Einsum <equation = "{e}"> ({", ".join("abc"[: e.count(",") + 1])})' for e in EQUATIONS),
    *(
        ints("k", 0, 1, 2, 0, 2, -1) + f'y = Pad <mode = "{m}"> (a, k)'
        for m in ("constant", "edge")
    ),
    *(ints("k", 0, 2, 1, 1, 0, 3) + f'y = Pad <mode = "{m}"> (a, k)' for m in ("reflect", "wrap")),
    *(
        ints("k", 0, 1, -1, 0, -1, 2) + f'y = Pad <mode = "{m}"> (a, k)'
        for m in ("reflect", "wrap")
    ),
    *(
        f"k = Constant <value_int = -2> () y = CumSum <exclusive = {e}, reverse = {r}> (a, k)"
        for e in (0, 1)
        for r in (0, 1)
    ),
    'y = Einsum <equation = "ii->i"> (s)',
    'y = Gelu <approximate = "tanh"> (a)',
    "p = Exp(a) y = Pow(p, b)",
    "y = Mean(a, b, c)",
    "l = ReduceMin <keepdims = 0> (c) h = ReduceMean <keepdims = 0> (c) y = Clip(a, l, h)",
    "m = Less(a, b) y = Where(m, b, c)",
    "k = Shape(a) f = CastLike(k, a) i = CastLike(c, k) g = CastLike(i, a) "
    'p = Mul(s, f) y = Einsum <equation = "ij,k"> (p, g)',
    "y = MatMul(s, a)",
    "y = MatMul(a, c)",
    "t = Transpose <perm = [0, 2, 1]> (a) y = MatMul(t, a)",
    "y = Gemm <transA = 1, alpha = 0.5, beta = 2.0> (s, b, c)",
    "y = LayerNormalization <axis = -1> (a, c, c)",
    ints("k", 0) + "t = Transpose(b) m = ReduceMean <keepdims = 0> (s, k) v = Exp(m) "
    "y = BatchNormalization(t, m, v, m, v)",
    "y = Softmax <axis = 0> (a)",
    "t = Transpose <perm = [1, 2, 0]> (a) y = Flatten <axis = 2> (t)",
    ints("k", 2, 1, 1) + "y = Expand(b, k)",
    ints("k", 2, 3) + "y = Tile(b, k)",
    ints("f", -1, 0)
    + ints("t", -9, 2)
    + ints("x", 2, 1)
    + ints("k", -2, 1)
    + "y = Slice(a, f, t, x, k)",
    ints("k", 2, -1, 0) + "y = Gather <axis = 1> (a, k)",
    "k = ArgMax <axis = 1> (a) y = GatherElements <axis = 1> (a, k)",
    "r = Relu(a) n = NonZero(r) k = Transpose(n) g = GatherND(a, k) y = ReduceL2(g)",
    "u = Unique(b) y = Concat <axis = 0> (u, c)",
    ints("k", 2) + "y, i = TopK <axis = 1> (a, k)",
    ints("k", 3, 3, 1) + "v = Reshape(s, k) y = Conv(a, v)",
    ints("k", 0) + ints("m", 2, 2, 2, 3) + "x = Unsqueeze(a, k) v = Reshape(a, m) "
    "y = Conv <pads = [1, 0, 0, 2], strides = [2, 1], dilations = [1, 2]> (x, v)",
    ints("j", 1) + "k = ArgMax <axis = 1> (a) u = ReduceSum(a, j) "
    "y = ScatterElements <axis = 1> (a, k, u)",
    ints("k", 1) + "y = ScatterND(a, k, b)",
    "k = ArgMax <axis = 0> (b) z = Sin(b) m = Shape(b) e = Expand(k, m) "
    'y = ScatterElements <axis = 0, reduction = "add"> (b, e, z)',
    "y = MaxPool <kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1> (a)",
    *(
        f"y = AveragePool <kernel_shape = [3], pads = [1, 2], count_include_pad = {c}> (a)"
        for c in (0, 1)
    ),
    ints("k", 0) + "m = ReduceMean <keepdims = 0> (s, k) y = InstanceNormalization(a, m, m)",
    "q = SequenceConstruct(b, b) y = ConcatFromSequence <axis = 1> (q)",
    "p = Tanh(a) y = Tan(p)",
    "e = EyeLike <k = 1> (b) y = Mul(e, b)",
    "k = ArgMax <axis = 1, keepdims = 0> (b) d = Constant <value_int = 4> () "
    "v = Constant <value_floats = [0.5, 2.0]> () h = OneHot(k, d, v) y = Mul(h, b)",
    "y = Trilu <upper = 0> (a)",
    "p, q = Split <axis = 1, num_outputs = 2> (a) y = Mul(p, q)",
    "q = SplitToSequence <axis = 1, keepdims = 0> (a) "
    "k = Constant <value_int = -1> () y = SequenceAt(q, k)",
    "t = local.twice <slope = 0.3> (a) y = local.twice <slope = 2.0> (t)",
    *(
        f"t = ReduceSum <keepdims = 0> (c) h = Constant <value_float = {bar}> () m = Less(t, h)"
        "y = If(m) <then_branch = yes () => (float[] p) { p = Mul(a, b) },"
        " else_branch = no () => (float[] q) { e = Exp(b) q = Add(a, e) }>"
        for bar in (99.0, -99.0)
    ),
]
FUNCTION = """<domain: "local", opset_import: ["": 20]>
twice <slope> (x) => (z) { h = LeakyRelu <alpha: float = @slope> (x) z = Add(h, h) }"""


def model_of(signature, body, weights):
    header = '<ir_version: 9, opset_import: ["": 20, "local": 1]>'
    model = parser.parse_model(f"{header} g {signature} {{ {body} }} {FUNCTION}")
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


class Graphs(SheafCase):
    def result_in_sheaf(self, model, feeds):
        onnx.save(model, self.folder / "model.onnx")
        for i, value in enumerate(feeds.values()):
            onnx.save_tensor(numpy_helper.from_array(value), self.folder / f"input_{i}.pb")
        self.sheaf("run", "model.onnx", "--inputs", ".", "--outputs", "out")
        return numpy_helper.to_array(onnx.load_tensor(self.folder / "out/output_0.pb"))

    def gradients_in_sheaf(self, body, weights, weighting):
        """The row makes the error 1/2, so one step of SGD at rate 1 is the total's gradient."""
        body += " w = Mul(y, weighting) total = ReduceSum <keepdims = 0> (w) out = Add(row, total)"
        model = model_of(
            "(float[n] row) => (float[n] out)", body, weights | {"weighting": weighting}
        )
        onnx.save(model, self.folder / "model.onnx")
        total = runtime_of(model.SerializeToString()).run(None, {"row": np.zeros(1, "f")})[0][0]
        (self.folder / "rows.csv").write_text(f"x,y\n{0.5 - total:.9g},0\n")
        self.write_job(
            {
                "data": {"train": "rows.csv", "label": "y"},
                "model": {"onnx": "model.onnx", "inputs": {"row": "x"}, "freeze": "weighting"},
                "loss": "mse",
                "optimizer": {"type": "sgd", "lr": 1},
            }
        )
        self.sheaf("export", self.train(), "--onnx", "trained.onnx")
        after = {
            t.name: numpy_helper.to_array(t)
            for t in onnx.load(self.folder / "trained.onnx").graph.initializer
        }
        return {name: weights[name] - after[name] for name in weights}

    def check(self, body, random):
        weights = {name: random.uniform(-1, 1, shape).astype("f") for name, shape in SHAPES.items()}
        inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in SHAPES.items())
        model = model_of(f"({inputs}) => (float[] y)", body, {})
        runtime = runtime_of(model.SerializeToString())
        expected = runtime.run(None, weights)[0]
        np.testing.assert_allclose(
            self.result_in_sheaf(model, weights), expected, 1e-4, 1e-5, strict=True
        )

        weighting = random.uniform(-1, 1, expected.shape).astype("f")
        for name, gradient in self.gradients_in_sheaf(body, weights, weighting).items():
            for place in np.ndindex(gradient.shape):
                gaps = []
                for step in (2**-6, 2**-9, 2**-12):  # a wide one may cross a kink
                    move = np.zeros_like(gradient)
                    move[place] = step
                    up, down = (
                        runtime.run(None, weights | {name: weights[name] + m})[0]
                        for m in (move, -move)
                    )
                    slope = ((up - down) * weighting).sum() / (2 * step)
                    gaps.append(abs(slope - gradient[place]) / max(1, abs(slope)))
                self.assertLess(min(gaps), 5e-3, f"{name}{place}")

    def test_results_and_gradients(self):
        for body in BODIES:
            with self.subTest(body):
                self.check(body, np.random.default_rng(3))

    def test_log_sum_exp_of_infinities(self):
        x = np.array([[-np.inf, -np.inf], [np.inf, 1], [-np.inf, 2], [np.inf, -np.inf]], "f")
        model = model_of(
            "(float[4,2] x) => (float[] y)", ints("k", 1) + "y = ReduceLogSumExp(x, k)", {}
        )
        np.testing.assert_array_equal(
            self.result_in_sheaf(model, {"x": x}).ravel(), np.logaddexp(*x.T)
        )

    def test_nan_and_large_integers(self):
        big = 2**53
        constants = {"nan": np.full((1, 1), np.nan, "f"), "one": np.ones((1, 1), "f")}
        constants |= {"a": np.array(big + 1), "b": np.array(big + 4), "step": np.array(1)}
        for body, kind in (
            ("y = Sign(nan)", "float"),
            ("y = Gemm <beta = 0.0> (one, one, nan)", "float"),
            ("y = Range(a, b, step)", "int64"),
        ):
            model = model_of(f"() => ({kind}[] y)", body, constants)
            expected = runtime_of(model.SerializeToString()).run(None, {})[0]
            np.testing.assert_array_equal(self.result_in_sheaf(model, {}), expected, strict=True)

    def test_a_recurrent_layer_whose_steps_depend_on_the_data(self):
        random = np.random.default_rng(0)
        weights = {name: random.normal(size=(1, 8, 2)).astype("f") for name in "vr"}
        body = "k = NonZero(mask) at = Squeeze(k, zero) steps = Gather(x, at) "
        body += 'y = LSTM <hidden_size = 2, direction = "reverse"> (steps, v, r)'
        model = model_of(
            "(float[5,3,2] x, float[5] mask) => (float[] y)", ints("zero", 0) + body, weights
        )
        feeds = {
            "x": random.normal(size=(5, 3, 2)).astype("f"),
            "mask": np.arange(5, dtype="f") % 3,
        }
        expected = runtime_of(model.SerializeToString()).run(None, feeds)[0]
        np.testing.assert_allclose(self.result_in_sheaf(model, feeds), expected, 1e-4, 1e-6)

    def test_unsigned_integers_wrap_at_their_width(self):
        feeds = {"x": np.array([-1, 2**40 + 200, 5, -(2**63)]), "by": np.array([1, 3, 31, 0])}
        for width, code in ((8, 2), (32, 12), (64, 13)):
            body = f"""u = Cast <to = {code}> (x) k = CastLike(by, u) n = BitwiseNot(u)
                s = BitShift <direction = "LEFT"> (n, k) y = BitwiseXor(s, u)"""
            model = model_of(f"(int64[4] x, int64[4] by) => (uint{width}[] y)", body, {})
            u, k = (value.astype(f"uint{width}") for value in feeds.values())
            np.testing.assert_array_equal(
                self.result_in_sheaf(model, feeds), (~u << k) ^ u, strict=True
            )
        model.graph.node[-1].op_type = "Add"
        self.assertIn("input 0 is unsigned", self.refusal_of(model))

    def test_random_ops_follow_their_distributions(self):
        count = 20000
        shares = np.array([0.2, 0, 0.5, 0.3], "f")

        def drawn(body, x):
            return self.result_in_sheaf(
                model_of("(float[N,M] x) => (float[] y)", body, {}), {"x": x}
            )

        rows = np.tile(shares, (count, 1))
        y = drawn(f"y = RandomUniform <shape = [{count}], low = -1.0, high = 3.0> ()", rows)
        np.testing.assert_allclose(np.quantile(y, [0, 0.25, 0.5, 1]), [-1, 0, 1, 3], atol=0.05)
        y = drawn("y = RandomNormalLike <mean = 1.0, scale = 2.0> (x)", rows)
        np.testing.assert_allclose(np.quantile(y, [0.0228, 0.5, 0.8413]), [-3, 1, 3], atol=0.07)
        np.testing.assert_allclose(np.corrcoef(y.T), np.eye(4), atol=0.03)
        np.testing.assert_allclose(drawn("y = Bernoulli(x)", rows).mean(0), shares, atol=0.015)
        y = drawn("logits = Log(x) y = Multinomial <sample_size = 2> (logits)", rows)
        np.testing.assert_allclose(np.bincount(y.ravel()) / y.size, shares, 0.04)

    def test_functions_are_told_apart_by_domain_name_and_overload(self):
        calls = [("a.b", "f", ""), ("a.b", "f", "1"), ("a.b", "f", "2"), ("a", "b.f", "")]
        model = model_of("(float[2] x0) => (float[] x4)", "", {})
        for i, op in enumerate(("Sin", "Exp", "Neg", "Tanh")):
            domain, name, overload = calls[i]
            function = model.functions.add(domain=domain, name=name, overload=overload)
            function.input.append("in")
            function.output.append("out")
            function.node.add(op_type=op, input=["in"], output=["out"])
            model.graph.node.add(
                domain=domain,
                op_type=name,
                overload=overload,
                input=[f"x{i}"],
                output=[f"x{i + 1}"],
            )
        x = np.array([0.5, -2], "f")
        result = self.result_in_sheaf(model, {"x0": x})
        np.testing.assert_allclose(result, np.tanh(-np.exp(np.sin(x))), 1e-6)
        model.graph.node[1].overload = "3"
        self.assertIn("not supported: a.b.f:3", self.refusal_of(model))

    def test_newer_opsets(self):
        x = np.array([0.5, -2], "f")
        body = "s = Swish <alpha = 2.0> (x) t = Transpose(s) y = Cast <to = 1> (t)"
        model = model_of("(float[2] x) => (float[] y)", body, {})
        for opset in (24, 27, 40):
            model.opset_import[0].version = opset
            result = self.result_in_sheaf(model, {"x": x})
            np.testing.assert_allclose(result, x / (1 + np.exp(-2 * x)), 1e-6)
            said = self.sheaf("run", "model.onnx", "--inputs=.", "--outputs=out").stderr
            self.assertEqual("has opset" in said, opset == 40)
        model.graph.node[1].attribute.append(onnx.helper.make_attribute("conjugate", 1))
        self.assertIn("Transpose with the attribute conjugate", self.refusal_of(model))

    def test_a_branch_may_be_spread_over_processes(self):
        body = """h = Mul(x, u) t = ReduceSum <keepdims = 0> (u)
            bar = Constant <value_float = 0.7> () m = Less(t, bar)
            z = If(m) <then_branch = yes () => (float[] p) { e = Mul(h, v) p = Tanh(e) },
                else_branch = no () => (float[] q) { f = Add(h, v) q = Sigmoid(f) }>
            y = Mul(z, w)"""
        weights = {name: np.array([0.5], "f") for name in "uvw"}
        onnx.save(model_of("(float[n] x) => (float[n] y)", body, weights), self.folder / "if.onnx")
        (self.folder / "rows.csv").write_text("x,y\n" + "1,1\n2,2\n" * 20)
        self.write_job(
            {
                "data": {"train": "rows.csv", "label": "y"},
                "model": {"onnx": "if.onnx", "inputs": {"x": "x"}},
                "loss": "mse",
                "optimizer": {"type": "sgd", "lr": 0.1},
                "train": {"batch": 4, "log_every": 1},
            }
        )
        alone = self.train()
        self.sheaf("export", alone, "--onnx", "trained.onnx")
        u = numpy_helper.to_array(onnx.load(self.folder / "trained.onnx").graph.initializer[0])
        self.assertGreater(u, 0.7)  # so both branches ran
        for split in (
            "stages: 3, micro_batches: 2",
            "placement: {v: 'worker:1', '*Tanh*': 'worker:2'}",
        ):
            run = self.train(f"--set=cluster={{workers: 3, servers: 0, {split}}}")
            np.testing.assert_allclose(losses(run), losses(alone), atol=1e-5)

    def refusal_of(self, model):
        (self.folder / "model.onnx").write_bytes(
            model if isinstance(model, bytes) else model.SerializeToString()
        )
        return self.sheaf("run", "model.onnx", "--inputs", ".", "--outputs", "out", status=2).stderr

    def test_unsupported_ops_are_listed_at_once(self):
        model = model_of(
            "() => (float[] y)",
            "[first] p = Acos(c) q = Acos(p) [last] y = acme.Magic(q)",
            {"c": np.ones(1, "f")},
        )
        self.assertIn('Acos (node "first"), acme.Magic (node "last")', self.refusal_of(model))

    def test_scalars_where_vectors_belong_are_refused(self):
        weights = {"b": np.ones((2, 2, 2), "f"), "s": np.array(1, "f"), "k": np.array(2)}
        for body in ("y = Tile(b, k)", "y = BatchNormalization(b, s, s, s, s)"):
            model = model_of("() => (float[] y)", f"[bad] {body}", weights)
            self.assertIn('node "bad"', self.refusal_of(model))

    def test_external_data_must_lie_within_the_folder(self):
        (self.folder / "link").symlink_to(BUILD / "sheaf")
        for location in ("../x", str(BUILD / "sheaf"), "link"):
            model = model_of("() => (float[] y)", "y = Neg(c)", {"c": np.ones(1, "f")})
            onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
            self.assertIn("lies outside the model's folder", self.refusal_of(model))

    def test_a_plug_in_fuses_a_subgraph(self):
        model = model_of(
            "(float[n] x) => (float[n] y)",
            "h = Mul(x, c) g = Sigmoid(h) y = Mul(h, g)",
            {"c": np.ones(1, "f")},
        )
        onnx.save(model, self.folder / "model.onnx")
        (self.folder / "rows.csv").write_text("x,y\n1,1\n-2,0\n3,1\n")
        self.write_job(
            {
                "data": {"train": "rows.csv", "valid": "rows.csv", "label": "y"},
                "model": {"onnx": "model.onnx", "inputs": {"x": "x"}, "freeze": "c"},
                "train": {"batch": 2},
            }
        )
        plug_in = f"--set=runtime.providers=[{BUILD}/examples/swish_provider.so]"
        self.assertRegex(self.sheaf("plan", "job.yaml", plug_in).stdout, r"= Fused.*\[swish\]")
        summary = json.loads((self.train(plug_in) / "summary.json").read_text())
        x = np.array([1.0, -2.0, 3.0])
        expected = np.log1p(np.exp(-np.sign(x) * x / (1 + np.exp(-x)))).mean()
        self.assertAlmostEqual(summary["valid"]["loss"], expected, 6)

    def test_a_plug_in_takes_a_function_whole_where_nothing_trains(self):
        """The function's body differs from the plug-in's kernel, which shows who computed it."""
        model = parser.parse_model(
            """<ir_version: 9, opset_import: ["": 20, "example": 1]>
            g (float[n] x) => (float[n] y) <float[1] c = {2.0}> {
                h = Mul(x, c) t = example.Block(h, x) y = example.Sigmoid(t) }
            <domain: "example", opset_import: ["": 20, "example": 1]>
            Block (p, q) => (r) { g = example.Gate(p, q) r = Add(g, q) }
            <domain: "example", opset_import: ["": 20]> Gate (a, b) => (z) { z = Sub(a, b) }
            <domain: "example", opset_import: ["": 20]> Sigmoid (a) => (z) { z = Neg(a) }"""
        )
        x = np.array([1, -2, 3], "f")
        inlined, whole = -2 * x, -(x / (1 + np.exp(-2 * x)) + x)
        library = BUILD / "examples/swish_provider.so"
        np.testing.assert_allclose(self.result_in_sheaf(model, {"x": x}), inlined)
        self.sheaf("run", "model.onnx", "--inputs=.", "--outputs=out", "--plug-in", library)
        result = numpy_helper.to_array(onnx.load_tensor(self.folder / "out/output_0.pb"))
        np.testing.assert_allclose(result, whole, 1e-6)

        (self.folder / "rows.csv").write_text("x,y\n" + "".join(f"{cell},0\n" for cell in x))
        self.write_job(
            {
                "data": {"train": "rows.csv", "valid": "rows.csv", "label": "y"},
                "model": {"onnx": "model.onnx", "inputs": {"x": "x"}},
                "loss": "mse",
                "optimizer": {"type": "sgd", "lr": 0},
                "train": {"log_every": 1},
                "runtime": {"providers": ["fused", str(library)]},
            }
        )
        run = self.train("--workers=2", "--servers=1")
        np.testing.assert_allclose(losses(run)[0], np.mean(inlined**2), 1e-6)
        summary = json.loads((run / "summary.json").read_text())
        np.testing.assert_allclose(summary["valid"]["loss"], np.mean(whole**2), 1e-6)
        np.testing.assert_allclose(self.raw_predictions(run, "rows.csv"), inlined, 1e-5)
        printed = self.sheaf("predict", run, "rows.csv", "--plug-in", library).stdout
        np.testing.assert_allclose(np.array(printed.split()[1:], float), whole, 1e-5)
        refusal = self.sheaf("eval", run, "rows.csv", "--plug-in=absent.so", status=2).stderr
        self.assertRegex(refusal, "--plug-in: .*absent.so")
