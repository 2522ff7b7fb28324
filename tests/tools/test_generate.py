import io
import json
import sys

import numpy as np
import pytest
import sentencepiece
from commands import echo as echo_model
from commands import error_of, litejit
from language_models import (
    CONTEXT,
    DEPTH,
    END,
    MODEL,
    START,
    USER,
    VOCABULARY,
    bundle,
    greedy,
    language_model,
    litertlm,
    llm_metadata,
    logits_of,
    proto,
    random_weights,
    scripted,
    sentencepiece_model,
    task,
    tokenizer_json,
)

from litejit import Chat, generate
from litejit.compiled_model import CompiledModel
from litejit.models import Spec, one_op
from litejit.tools.cli import main
from litejit.tools.generating import template
from litejit.tools.generating.stream import TextStream
from litejit.tools.generating.tokenizer import HuggingFaceTokenizer, SentencePieceTokenizer

WEIGHTS = random_weights()
TFLITE = language_model(WEIGHTS)
BUNDLE = bundle(TFLITE)


def asked(text):
    return [START, USER, *text.encode(), END, MODEL]


def expected(prompt, count=8):
    return bytes(greedy(WEIGHTS, prompt, count)).decode()


def saying(text, **options):
    return bundle(language_model(scripted([MODEL, *text.encode()])), llm_metadata(**options))


def with_mask(shape, dtype):
    return bundle(language_model(WEIGHTS, prefills=(), extra={"attn_mask": Spec(shape, dtype)}))


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"m.litertlm": BUNDLE, "m.tflite": TFLITE, "tokenizer.json": tokenizer_json()}.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.mark.parametrize(
    "form",
    [{}, {"prefills": ()}, {"prefills": (8, 32)}, {"mask": None}, {"mask": "bool"}, {"cache": "state_{}"}],
    ids=str,
)
def test_greedy_text_is_that_of_a_model_with_no_cache_for_prompts_of_every_length(form):
    rng, chat = np.random.default_rng(0), Chat(bundle(language_model(WEIGHTS, **form)))
    prompt = ""
    for length in rng.permutation(CONTEXT - 3):
        prompt = (prompt[: rng.integers(CONTEXT)] + "".join(rng.choice(list("abc de"), CONTEXT)))[:length]
        count = min(4, CONTEXT + 1 - len(asked(prompt)))
        chat.clear()
        assert "".join(chat.send(prompt, max_tokens=count)) == expected(asked(prompt), count)


def test_embeddings_come_from_the_bundles_embedder():
    embedder = one_op("GATHER", [WEIGHTS["token"], Spec([1, 1], np.int32)], Spec([1, 1, DEPTH]))
    model = bundle(language_model(WEIGHTS, embedded=True), more=[(3, "tf_lite_embedder", embedder)])
    assert "".join(generate(model, "a long prompt", max_tokens=8)) == expected(asked("a long prompt"))


def test_a_chat_remembers_and_reads_only_what_is_new():
    with Chat(BUNDLE) as chat:
        first = "".join(chat.send("hello", max_tokens=3))
        with pytest.raises(ValueError, match=r"the conversation has \d+ tokens, and the model's cache holds only 48"):
            chat.send("x" * 40)
        answer = chat.send("more", max_tokens=8)
        assert "".join(answer) == answer.text == expected([*asked("hello"), *first.encode(), END, *asked("more")[1:]])
        assert (answer.prompt_tokens, answer.reached_max_tokens) == (9, True)
        assert [each["content"] for each in chat.messages] == ["hello", first, "more", answer.text]
        next(unfinished := chat.send("a"))
        chat.send("b")
        assert not list(unfinished)


def test_the_command_streams_text_and_then_reports_its_speed(files):
    code, out, err = litejit("generate", "m.litertlm", "hello", "--max-tokens", 8)
    assert (code, out) == (0, expected(asked("hello")) + "\n")
    assert err.startswith("prompt: 9 tokens, ") and "answer: 8 tokens, " in err and err.count("tokens/s") == 2


def test_with_no_prompt_the_command_is_a_chat(files, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("hi\r\n\nho\n/clear\nhi"))
    first = expected(asked("hi"), 3)
    second = expected([*asked("hi"), *first.encode(), END, *asked("ho")[1:]], 3)
    assert litejit("generate", "m.litertlm", "--max-tokens", 3).out.split() == [first, second, first]
    monkeypatch.setattr(sys, "stdin", io.StringIO("hi\n"))
    assert litejit("generate", "m.litertlm", "-", "--max-tokens", 3).out.split() == [first]


@pytest.mark.parametrize(("arguments", "prompt"), [([], "hi"), (["-"], "hi\nho")])
def test_standard_input_may_have_a_byte_order_mark_and_windows_line_ends(files, monkeypatch, arguments, prompt):
    saved = f"{prompt}\n".replace("\n", "\r\n").encode("utf-8-sig")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved), newline="\n"))
    _, out, err = litejit("generate", "m.litertlm", *arguments, "--max-tokens", 3)
    assert out.strip() == expected(asked(prompt), 3) and err.startswith(f"prompt: {len(asked(prompt))} tokens")


def test_a_terminal_gets_no_control_characters(files, monkeypatch, capsys):
    (files / "m.litertlm").write_bytes(saying("a\x1b[2J\r\n\tb"))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["generate", "m.litertlm", "hi"]) == 0
    assert capsys.readouterr().out == "a\\x1b[2J\\r\n\tb\n"


def test_an_answer_that_has_ended_keeps_no_model(monkeypatch):
    closed, close = [], CompiledModel.close
    monkeypatch.setattr(CompiledModel, "close", lambda model: closed.append(close(model)))
    answer = generate(BUNDLE, "hi", max_tokens=2)
    assert next(answer) and not closed
    assert list(answer) and len(closed) == 2  # the model and the sampler


def test_a_full_cache_keeps_the_text_and_says_so(files):
    code, out, err = litejit("generate", "m.litertlm", "hello")
    assert (code, out) == (2, expected(asked("hello"), CONTEXT - 8) + "\n")
    assert err.endswith("the model's cache of 48 tokens is full\n")


def test_a_tflite_takes_its_tokenizer_and_the_settings_beside_that(files):
    def text(*options):
        return litejit("generate", "m.tflite", "hi", "--max-tokens", 8, "--tokenizer", *options).out.strip()

    assert text("tokenizer.json") == expected([START, *b"hi"])
    jinja = "{% for m in messages %}\n<user>{{ m.content }}{{ eos_token }}{% endfor %}<model>"
    config = {"chat_template": jinja, "eos_token": {"content": "<end>"}}
    (files / "tokenizer_config.json").write_text(json.dumps(config), "utf-8-sig")
    answer = expected(asked("hi")[1:])
    assert text(files) == answer
    assert text(files, "--raw") == expected([START, *b"hi"])
    (files / "generation_config.json").write_text(json.dumps({"eos_token_id": [ord(answer[3])]}))
    assert text(files) == answer[: answer.index(answer[3])]


def test_a_bundles_jinja_template_comes_first_and_a_prompt_is_no_template():
    jinja = "{{ bos_token }}{% for m in messages %}{% generation %}{{ m.content }}{% endgeneration %};{% endfor %}"
    answer = generate(bundle(TFLITE, llm_metadata((7, jinja))), "{{ 1 }}", system="be", max_tokens=8)
    assert "".join(answer) == expected([START, *b"be;{{ 1 }};"])


@pytest.mark.parametrize(
    ("jinja", "message"),
    [
        ("{{ messages.__class__.__base__ }}", "SecurityError"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ 'a' * (messages | length) * 2**40 }}", "MemoryError"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "ran for over"),
    ],
)
def test_a_template_is_confined(files, monkeypatch, jinja, message):
    if message == "ran for over":
        monkeypatch.setattr(template, "_MOST_SECONDS", 0.3)
    (files / "t.jinja").write_text(jinja)
    assert message in error_of("generate", "m.litertlm", "hi", "--template", "t.jinja")


@pytest.mark.parametrize("older", [False, True])
def test_a_task_bundle_with_sentencepiece(tmp_path, older):
    library = sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model())
    user, model = proto((2, "<user>"), (3, "<end>")), proto((2, "<model>"), (3, "<end>"))
    turns = (8, proto((2, "<user>"), (3, "<end><model>"))) if older else (17, proto((1, user), (2, model)))
    chain = library.piece_to_id(["<model>", "▁cat", "▁sat", "▁dog", "</s>", "▁the"])
    assert library.unk_id() not in chain
    files = {"TF_LITE_PREFILL_DECODE": language_model(scripted(chain)), "TOKENIZER_MODEL": sentencepiece_model()}
    (path := tmp_path / "m.task").write_bytes(task({**files, "METADATA": proto((6, "<s>"), (5, "</s>"), turns)}))
    assert list(answer := generate(path, "the mat")) == ["cat", " sat", " dog"]
    assert answer.prompt_tokens == 1 + len(library.encode("<user>the mat<end><model>"))
    assert list(generate(path, "the cat", raw=True)) == [" sat", " dog"]


def test_sentencepiece_knows_control_tokens_and_letters_for_bytes():
    library = sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model())
    plain, mapped = (SentencePieceTokenizer(sentencepiece_model(), maps) for maps in (False, True))
    assert plain.encode("<s>a <b></s>") == [library.bos_id(), *library.encode("a <b>"), library.eos_id()]
    assert mapped.encode("a é") == library.encode("aĠÃ©")
    assert mapped.decode([*mapped.encode("a é"), 9999]) == "a é"


def test_pieces_are_whole_characters_and_leave_out_stops():
    assert list(generate(saying("é日!"), "")) == ["é", "日", "!"]
    assert "".join(generate(saying("one, TWO"), "", stop=["e, x", " TW"])) == "one,"
    assert "".join(generate(saying("ab.\nQ:c", stops=["\nQ:", ".\nQ:"]), "")) == "ab."
    assert "".join(generate(saying("ab.", stops=["<end>\n", ".<end>\n"]), "")) == "ab."
    suppressing = bundle(language_model(scripted([MODEL, *b"ab"])), llm_metadata((9, proto((1, ord("b"))))))
    assert "".join(generate(suppressing, "")) == "a"


def test_streamed_text_is_the_whole_text_up_to_its_first_stop():
    rng, tokenizer = np.random.default_rng(1), HuggingFaceTokenizer(tokenizer_json())
    letters = [b"a", b"b", b" ", "é".encode(), "日".encode(), b"\xff", b"\xe6"]
    for _ in range(200):
        content = b"".join(letters[at] for at in rng.integers(len(letters), size=rng.integers(80)))
        stream, text = TextStream(tokenizer, ["aab"]), ""
        for byte in content:
            text += "" if stream.is_stopped else stream.add(byte)
        assert text + stream.finish() == content.decode(errors="replace").partition("aab")[0]


@pytest.mark.parametrize(("temperature", "top_k", "top_p"), [(3, 0, 1), (2, 5, 0.8), (None, None, 0.6), (1e-40, 5, 1)])
def test_tokens_are_drawn_with_the_chances_that_the_options_leave(temperature, top_k, top_p):
    logits = logits_of(WEIGHTS, asked("hi"))
    chances = np.exp((logits - logits.max()) / (temperature or 1))
    order = np.argsort(-chances)
    chances[order[top_k or VOCABULARY :]] = 0
    chances[order[np.cumsum(chances[order]) - chances[order] >= top_p * chances.sum()]] = 0
    chances /= chances.sum()
    chat, counts, draws = Chat(BUNDLE, temperature=temperature, top_k=top_k, top_p=top_p, seed=0), 0 * chances, 600
    for _ in range(draws):
        counts[ord(next(chat.send("hi")))] += 1
        chat.clear()
    assert (abs(counts - draws * chances) <= 5 * np.sqrt(draws * chances * (1 - chances))).all()


def test_a_seed_gives_one_text_on_any_number_of_threads_and_the_bundle_gives_the_defaults():
    def text(model=BUNDLE, **options):
        return "".join(generate(model, "hi", max_tokens=30, **options))

    drawn = text(temperature=5, top_k=5, top_p=0.75, seed=1)
    assert drawn == text(temperature=5, top_k=5, top_p=0.75, seed=1, num_threads=2)
    sampled = bundle(TFLITE, llm_metadata((4, proto((1, 2), (2, 5), (3, 0.75), (4, 5.0)))))
    assert drawn == text(sampled, seed=1) != text(sampled, seed=2)
    assert text(sampled) != text(sampled)
    cold = bundle(TFLITE, llm_metadata((4, proto((1, 2), (2, 5), (3, 0.75)))))  # a 0 is not written
    assert text(sampled, temperature=0) == text(cold, seed=1) == expected(asked("hi"), 30)


@pytest.mark.parametrize("options", [{}, {"temperature": 1}, {"top_p": 0.5}])
@pytest.mark.parametrize(("tokens", "logit"), [(slice(None), np.nan), (slice(None), -np.inf), (7, np.inf)])
def test_logits_that_are_no_numbers_are_an_error(options, tokens, logit):
    weights = random_weights()
    weights["next"][:, tokens] = logit
    with pytest.raises(RuntimeError, match="logits are NaN or infinite"):
        next(generate(bundle(language_model(weights, prefills=())), "hi", **options))


@pytest.mark.parametrize(
    "change",
    [
        {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAAAA=="}},  # the library panics
        {"model": {"type": "BPE", "vocab": {"a": 0, "b": 10_000_000}, "merges": []}},
    ],
)
def test_a_damaged_tokenizer_is_a_value_error(change):
    with pytest.raises(ValueError, match="not a valid tokenizer"):
        HuggingFaceTokenizer(json.dumps(json.loads(tokenizer_json()) | change).encode())


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (TFLITE, ["hi"], "no tokenizer; give its tokenizer.json or tokenizer.model with --tokenizer"),
        (litertlm([(3, None, TFLITE)]), ["hi"], "no tokenizer"),
        (TFLITE, ["hi", "--tokenizer", "none.json"], "none.json: No such file"),
        (TFLITE, ["hi", "--tokenizer", "m.tflite"], "neither a tokenizer.json nor a SentencePiece model"),
        (echo_model([2]), ["hi"], "not a language model"),
        (task({"hand.tflite": echo_model([2])}), ["hi"], "holds no language model"),
        (bundle(language_model(WEIGHTS, extra={"pixels": Spec([2])})), ["hi"], "unknown input 'pixels'"),
        (with_mask([1, CONTEXT], np.int16), ["hi"], "'attn_mask' of 'decode' is int16 [1, 48]"),
        (with_mask([CONTEXT, 1], np.float32), ["hi"], "of 'decode' is float32"),
        (b"GGUF and more", ["hi"], "a GGUF file"),
        (b"", ["hi"], "empty"),
        (BUNDLE, ["x" * 45], "the prompt has 49 tokens, and the model's cache holds only 48"),
        (BUNDLE, ["x" * 99999], "characters"),
        (BUNDLE, ["\udcff"], "not valid UTF-8"),
        (BUNDLE, ["hi", "--temperature", "nan"], "temperature"),
        (bundle(TFLITE, llm_metadata((1, proto((1, proto((1, 999))))))), ["hi"], "token 999"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(files, content, arguments, message):
    (files / "file").write_bytes(content)
    assert message in error_of("generate", "file", *arguments)


def test_a_missing_library_names_the_extra(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "litejit[text]" in error_of("generate", "m.litertlm", "hi")
