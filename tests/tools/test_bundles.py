import zipfile

import numpy as np
import pytest
from commands import HOSTILE, echo, error_of, litejit
from language_models import START, bundle, litertlm, llm_metadata, packed_tokenizer, proto, task

from litejit import Interpreter, inspect
from litejit.interpreter import load
from litejit.schema.bundle import TOKENIZER_JSON
from litejit.tools.model_file.bundle import BundleFile

MODEL = echo([2])
LITERTLM = bundle(MODEL, llm_metadata((7, HOSTILE)))
FILES = {"TF_LITE_PREFILL_DECODE": MODEL, "METADATA": proto((5, "<eos>"))}


def test_inspect_shows_the_sections_the_settings_and_the_model(tmp_path):
    (path := tmp_path / "m.litertlm").write_bytes(LITERTLM)
    report = litejit("inspect", path, "--json").json
    assert [each["kind"] for each in report["bundle"]["sections"]] == ["metadata", "tokenizer.json", "model"]
    assert report["bundle"]["settings"]["start"] == [START] and report["inputs"][0]["name"] == "x"
    shown = litejit("inspect", path).out
    assert "1.7.0" in shown and "<end>" in shown and "\x1b" not in shown
    assert "a .litertlm bundle" in error_of("run", path)
    assert inspect(task(FILES)).bundle.settings == {"stops": ["<eos>"]}
    assert inspect(task({"a.tflite": MODEL, "b.tflite": echo([2, 3, 4, 5])})).model == "bundle (b.tflite)"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LITERTLM[:20], "truncated"),
        (LITERTLM[:60], "truncated"),
        (LITERTLM[:-1], "truncated"),
        (LITERTLM[:32] + b"\xff" * 4 + LITERTLM[36:], "header is damaged: [^:]* lies outside"),
        (bundle(MODEL, version=2), "version 2.7.0"),
        (bundle(MODEL, moved=lambda spans: [spans[1], *spans[1:]]), "overlap"),
        (bundle(MODEL, moved=lambda spans: [(8, 20), *spans[1:]]), "inside the header"),
        (bundle(MODEL, moved=lambda spans: [spans[0][::-1], *spans[1:]]), "after its own end"),
        (bundle(MODEL, b"\x0a\x7f"), "metadata is damaged"),
        (bundle(MODEL[:-40]), "truncated or damaged"),
        (litertlm([]), "holds no model"),
        (task(FILES)[:-30], "truncated or damaged"),
        (task(FILES).replace(b"<eos>", b"<eox>"), "checksum"),
        (task(FILES, zipfile.ZIP_DEFLATED), "compressed"),
        (task({"notes.txt": b""}), "a zip archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(content, message):
    with pytest.raises(ValueError, match=message):
        inspect(content)


@pytest.mark.parametrize(("size", "message"), [(1 << 40, "over the limit"), (5, "does not unpack to 5 bytes")])
def test_a_tokenizer_unpacks_only_to_the_size_that_it_states(size, message):
    with pytest.raises(ValueError, match=message):
        BundleFile.open(litertlm([(6, None, size.to_bytes(8, "little") + packed_tokenizer()[8:])])).read(TOKENIZER_JSON)


@pytest.mark.parametrize("content", [LITERTLM, task(FILES)], ids=["litertlm", "task"])
def test_changed_bytes_give_a_bundle_or_a_value_error(content):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(1500):
        changed = np.frombuffer(content, np.uint8).copy()
        changed[rng.integers(-160, 280, 2)] = rng.choice([0, 1, 128, 255, rng.integers(256)])
        try:
            if opened := BundleFile.open(changed.tobytes()):
                opened.describe(), opened.model(), opened.read(TOKENIZER_JSON)
        except ValueError:
            refused += 1
    assert 100 < refused < 1400


def test_the_models_of_a_large_bundle_are_mapped_and_known_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(load, "LEAST_MAPPED_BYTES", 1)
    (path := tmp_path / "m.litertlm").write_bytes(bundle(MODEL, more=[(3, "other", echo([3]))]))
    parts = [BundleFile.open(path).model(*role) for role in ([], ["other"])]
    sources = [load.load(part, None) for part in parts]
    assert sources[0].mapped_from and sources[0].content.tobytes() == MODEL
    assert sources[0].identity == load.load(parts[0], None).identity
    interpreters = [Interpreter(part) for part in parts]
    assert [each.get_input_details()[0]["shape"].tolist() for each in interpreters] == [[2], [3]]
