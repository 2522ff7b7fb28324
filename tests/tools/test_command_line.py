import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from commands import HOSTILE, chain, counting_loop, error_of, litejit

import litejit as api
from litejit.compiler.plan import PlannedStep
from litejit.models import ModelBuilder, Spec, one_op
from litejit.schema import Blockwise
from litejit.tools.demo import MODEL
from litejit.tools.profiling.measure import _Timer

COMMANDS = ["run", "validate", "inspect", "profile", "bench", "compile"]
QUICK = {"profile": ["--seconds", 0], "bench": ["--seconds", 0]}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="model.tflite"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})


@pytest.mark.parametrize("command", [*COMMANDS, "demo"])
def test_help_has_an_example(command):
    outcome = litejit(command, "--help")
    assert outcome.code == 0
    assert f"litejit {command} " in outcome.out.partition("Example:")[2]


@pytest.mark.parametrize("command", COMMANDS)
def test_json_and_plain_names(command, saved):
    arguments = command, saved(chain(name=HOSTILE), HOSTILE + ".tflite"), *QUICK.get(command, ())
    assert litejit(*arguments, "--json").json["model"] == HOSTILE + ".tflite"
    outcome = litejit(*arguments)
    assert outcome.code == 0
    assert r"<script>[bold]\x1b[2J\u202e:smile:" in outcome.out
    assert "\x1b" not in outcome.out


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!DOCTYPE html><html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\x03\x04" + bytes(40), "zip"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (chain()[:200], "truncated"),
    ],
)
def test_other_files_are_named(command, content, cause, saved):
    line = error_of(command, saved(content))
    assert "model.tflite" in line and cause in line


def test_mistakes_take_one_line(saved, tmp_path):
    assert "No such file" in error_of("run", tmp_path / "absent.tflite")
    assert "Is a directory" in error_of("run", tmp_path)
    assert "MODEL" in error_of("run")
    assert "--threads" in error_of("run", saved(chain()), "--threads", 0)
    assert "no signature 'main'" in error_of("run", saved(chain()), "--signature", "main")
    assert "Bend" in error_of("run", saved(chain("Bend")))
    assert "ops.py: ZeroDivisionError" in error_of("run", saved(chain()), "--ops", saved(b"1 / 0", "ops.py"))


@pytest.mark.parametrize("command", COMMANDS)
def test_ops_come_from_a_file(command, saved):
    ops = saved(b"from litejit import custom_op\nimport numpy\nbend = custom_op('Bend')(numpy.tanh)", "bend.py")
    outcome = litejit(command, saved(chain("Bend")), "--ops", ops, *QUICK.get(command, ()))
    assert outcome.code == 0, outcome.err
    assert "NO" not in outcome.out


def two_signatures():
    model = ModelBuilder()
    for builder, key, op in ((model, "negate", "NEG"), (model.subgraph(), "square", "SQUARE")):
        x = builder.input(Spec((2,)))
        builder.output(y := builder.op(op, [x], Spec((2,))))
        builder.signature(key, {"value": x}, {"result": y})
    return model.build()


def test_a_signature_is_chosen_by_key(saved):
    model = saved(two_signatures())
    assert litejit("run", model, "value=[3, 4]", "--json").json["outputs"][0]["values"] == [-3, -4]
    assert litejit("run", model, "[3, 4]", "--signature", "square", "--json").json["outputs"][0]["values"] == [9, 16]
    assert api.validate(model, signature="square").passed


def test_only_the_command_line_imports_its_libraries():
    code = "import litejit, sys; [getattr(litejit, n) for n in litejit.__all__]; print(*sys.modules)"
    assert not {"typer", "rich", "PIL", "soundfile", "numba"} & set(python("-c", code).stdout.split())


def test_inspect_describes_a_model():
    report = api.inspect(MODEL)
    assert [(each.name, each.type, each.shape) for each in report.inputs] == [("digits", "int32", (-1,))]
    assert [each.key for each in report.signatures] == ["sample"]
    assert [(each.node, each.kind) for each in report.random_nodes] == [("node 2 (TruncatedNormal)", "unseeded")]
    assert {op.name: op.nodes for op in report.ops}["FULLY_CONNECTED"] == 2
    assert report.arena.size == api.profile(MODEL, seconds=0).arenas[0].size >= report.arena.lower_bound > 0


@pytest.mark.parametrize(("seed", "kind"), [(0, "unseeded"), (2**32, "unseeded"), (7, "seeded")])
def test_inspect_tells_seeded_nodes(seed, kind):
    report = api.inspect(one_op("RANDOM_UNIFORM", [[4]], Spec((4,)), {"seed": seed}))
    assert [each.kind for each in report.random_nodes] == [kind]


def test_inspect_shows_quantization_state_and_missing_ops(saved):
    inputs = [Spec((4,), np.int8, 0.5, 3, name="x"), Spec((4,), name="memory", variable=True)]
    model = saved(one_op("Mystery", inputs, Spec((64,))))
    report = litejit("inspect", model, "--json").json
    assert (report["inputs"][0]["scale"], report["inputs"][0]["zero_point"]) == (0.5, 3)
    assert report["ops"] == [{"name": "Mystery", "version": 1, "nodes": 1, "supported": False}]
    assert report["state"] == [{"kind": "variable tensor", "name": "memory (float32 [4])"}]
    assert report["arena"]["size"] == 256
    assert "@custom_op('Mystery')" in litejit("inspect", model, "--tensors", "--nodes").out


def test_inspect_works_out_a_shape_that_the_file_omits():
    assert api.inspect(one_op("NEG", [Spec((2, 3))], Spec(()))).outputs[0].shape == (2, 3)


def test_inspect_survives_a_model_that_cannot_be_prepared():
    report = api.inspect(one_op("ADD", [Spec((2,)), Spec((3,))], Spec((2,)), version=1))
    assert report.arena is None and "broadcast" in report.problem
    assert not api.inspect(one_op("ADD", [Spec((2,)), Spec((2,))], Spec((2,)), version=99)).ops[0].supported


def test_inspect_compiles_nothing(saved, tmp_path):
    model = ModelBuilder()
    weights = model.op("DEQUANTIZE", [np.ones((8, 8), np.float16)], Spec((8, 8)), version=3)
    model.output(model.op("FULLY_CONNECTED", [Spec((2, 8)), weights, None], Spec((2, 8))))
    code = "import litejit, sys; print(litejit.inspect(sys.argv[1]).arena.size, 'numba' in sys.modules)"
    done = python("-c", code, saved(model.build()), LITEJIT_CACHE_DIR=str(tmp_path / "cache"))
    assert done.stdout.split() == [str(api.profile(model.build(), seconds=0).arenas[0].size), "False"]


def test_compile_spares_every_signature_the_compiler(saved, tmp_path):
    model, cache = saved(two_signatures()), {"LITEJIT_CACHE_DIR": str(tmp_path / "cache")}
    assert json.loads(python("-m", "litejit", "compile", model, "--json", **cache).stdout)["kernels"] == 2
    code = "import litejit, sys; [litejit.run(sys.argv[1], signature=s) for s in (None, 'square')]; print(*sys.modules)"
    modules = python("-c", code, model, **cache).stdout.split()
    assert "litejit.jit" in modules and "numba" not in modules


def test_compile_says_when_it_stored_nothing(saved, monkeypatch):
    monkeypatch.setenv("LITEJIT_CACHE_DIR", str(saved(b"", "file") / "cache"))
    assert "LITEJIT_CACHE_DIR" in error_of("compile", saved(chain()))


def test_profile_counts_every_pass_of_a_loop():
    report = api.profile(counting_loop(), seconds=0)
    events = [event for event in json.loads(report.trace())["traceEvents"] if event["ph"] == "X"]
    assert [event["name"] for event in events].count("TANH") == 5
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(events))
    tanh = next(node for node in report.nodes if node.op == "TANH")
    assert (tanh.subgraph, tanh.index) == (2, 0)
    assert tanh.seconds == pytest.approx(sum(event["dur"] for event in events if event["name"] == "TANH") / 1e6)
    assert sum(op.seconds for op in report.ops) == pytest.approx(sum(node.seconds for node in report.nodes))
    assert sum(node.seconds for node in report.nodes) == pytest.approx(report.invoke_seconds)


def test_profile_takes_the_cost_of_stopping_out_of_each_step():
    timer = _Timer(None)
    timer._invokes, timer._steps = [{"loop": 8100, "product": 5800}], [Counter(loop=10, product=1)]
    loop, product = PlannedStep("loop"), PlannedStep("product")
    timer.spans = [(loop, 0, 810), (product, 900, 6700)]
    timer.discount_stops(5100)
    assert timer._invokes == [{"loop": 100, "product": 5000}]
    assert timer.spans == [(loop, 0, 10), (product, 10, 5010)]


def test_profile_counts_a_product_and_maps_the_arena():
    report = api.profile(MODEL, seconds=0)
    assert [node.operations for node in report.nodes if node.operations] == [2 * 10 * 6 * 96, 2 * 10 * 96 * 64]
    (arena,) = report.arenas
    assert {"latent": 10 * 6 * 4}.items() <= {block.name: block.size for block in arena.blocks}.items()
    assert all(block.offset + block.size <= arena.size for block in arena.blocks)


def test_the_page_keeps_names_as_text_and_fetches_nothing(saved, tmp_path):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            words.update([tag, *dict(attributes)])

        def handle_data(self, data):
            texts.append(data)

    words, texts = set(), []
    model = saved(chain(name='"><script src=x></script>'))
    assert litejit("profile", model, "--seconds", 0, "--html", tmp_path / "page.html").code == 0
    Page().feed((tmp_path / "page.html").read_text())
    assert {"svg", "rect", "table"} <= words and not {"script", "src", "href"} & words
    assert '"><script src=x></script>' in texts


def test_bench_races_the_peer_or_says_why_not():
    report = api.bench(chain(), seconds=0.01)
    for side in (report.litejit, report.peer):
        assert 0 < side.min <= side.p50 <= side.p90 <= side.p99 <= side.max
    assert report.speedup == report.peer.p50 / report.litejit.p50
    assert api.bench(chain(), seconds=0, peer=False).peer is None
    report = api.bench(MODEL, seconds=0)
    assert report.peer is None and "TruncatedNormal" in report.notes[-1]


def test_inspect_sums_up_a_transformer_on_one_screen(saved):
    main, row = ModelBuilder(), Spec((1, 64))
    inner = main.subgraph()
    inner.output(inner.op("NEG", [inner.input(row)], row))
    x = main.input(Spec((1, 64), name="x"))
    for layer in range(40):
        block = Blockwise(main.tensor(np.ones((64, 2), np.float16)), -1, 32)
        levels = np.random.default_rng(layer).integers(-8, 8, (64, 64), np.int8)
        x = main.op("FULLY_CONNECTED", [x, Spec((64, 64), "INT4", data=levels, block=block), None], row)
        x = main.op("STABLEHLO_COMPOSITE", [x], row, {"name": "odml.norm", "decomposition_subgraph_index": inner.index})
        main.output(main.op("ADD", [x, Spec((1, 64), name=f"cache_{layer}")], Spec((1, 64), name=f"new_{layer}")))
    for name in ["ABS", "SIN", "COS", "EXP", "LOG", "SQRT", "RSQRT", "TANH", "FLOOR", "CEIL", "Mystery"]:
        x = main.op(name, [x], row)
    main.output(x)
    model = saved(main.build())
    report = litejit("inspect", model, "--json").json
    assert report["composites"] == [{"name": "odml.norm", "nodes": 40}]
    assert report["quantized_weights"] == [{"type": "int4", "scales": "in blocks of 32", "tensors": 40, "bytes": 81920}]
    summary = litejit("inspect", model).out.partition("Mystery")[0]
    assert len(summary.splitlines()) < 24
    for fact in (
        "40 int4 in blocks of 32 (80",
        "40 odml.norm",
        "40 inputs",
        "cache_*",
        "40 FULLY_CONNECTED",
        "supported",
    ):
        assert fact in summary
    assert "input 40" in litejit("inspect", model, "--tensors").out
