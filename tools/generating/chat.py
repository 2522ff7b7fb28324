"""A conversation with a language model, and its answers as they are written."""

import numbers
import os
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...compiled_model import CompiledModel, CpuOptions, Options
from ...schema.bundle import SENTENCEPIECE, TOKENIZER_JSON
from ..model_file.bundle import BundleFile
from ..model_file.conventions import Conventions
from ..model_file.model import ModelSource, naming
from .decoder import Decoder, Embedder
from .sampler import Sampler, Sampling
from .stream import Stops, TextStream
from .template import render
from .tokenizer import HuggingFaceTokenizer, SentencePieceTokenizer, Tokenizer
from .tokenizer_files import conventions_beside, read_text, read_tokenizer, tokenizer_file

if TYPE_CHECKING:
    from typing_extensions import Self

_EMBEDDERS = {"embeddings": "tf_lite_embedder", "per_layer_embeddings": "tf_lite_per_layer_embedder"}
_MOST_LETTERS_IN_A_TOKEN = 1024


class Answer(Iterator[str]):
    """Yields the pieces of an answer's text. Its fields describe what has come so far."""

    __module__ = "litejit"

    def __init__(self) -> None:
        self.text = ""
        self.tokens: list[int] = []  # with the one that stopped it
        self.prompt_tokens = 0  # those that were not in the cache yet
        self.prefill_seconds = 0.0  # until the first token
        self.decode_seconds = 0.0  # for the rest
        self.reached_max_tokens = False
        self._pieces: Generator[str, None, None]

    def __next__(self) -> str:
        return next(self._pieces)

    def close(self) -> None:
        """End it here."""
        self._pieces.close()


class Chat:
    """Loads a language model once, and keeps its cache from one `send` to the next.

    `model` is a `.litertlm` or `.task` bundle, or a `.tflite` with a `tokenizer`: a `tokenizer.json`, a SentencePiece
    model, or their folder. `template` is a Jinja file to use in place of the model's own, and `raw` uses none. Sampling
    that is not given is the bundle's, or else greedy. `stop` has more texts that end an answer.
    """

    __module__ = "litejit"

    def __init__(
        self,
        model: ModelSource,
        *,
        tokenizer: str | os.PathLike[str] | None = None,
        template: str | os.PathLike[str] | None = None,
        raw: bool = False,
        system: str | None = None,
        stop: str | Sequence[str] = (),
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        num_threads: int = 1,
        precision: str = "float32",
        custom_ops: Any = (),
    ) -> None:
        if raw and template:
            raise ValueError("give either a template or raw, not both")
        self._answer: Answer | None = None
        self._system = [] if system is None else [_message("system", system)]
        self._messages = self._system
        bundle, file = BundleFile.open(model), tokenizer_file(Path(tokenizer)) if tokenizer else None
        conventions = bundle.conventions() if bundle else Conventions()
        if file and not conventions.given():
            conventions = conventions_beside(file)
        sampling = _sampling(conventions, temperature, top_k, top_p)
        with ExitStack() as stack:

            def load(source: ModelSource) -> CompiledModel:
                opener: Any = CompiledModel.from_buffer if isinstance(source, bytes) else CompiledModel.from_file
                options = Options(cpu_options=CpuOptions(num_threads))
                loaded: CompiledModel = opener(source, options=options, custom_ops=custom_ops, precision=precision)
                return stack.enter_context(loaded)

            with naming(model):
                if (main := bundle.model() if bundle else model) is None:
                    raise ValueError("the bundle holds no language model")
                embedders = {name: bundle.model(role) for name, role in _EMBEDDERS.items()} if bundle else {}
                lookups = {name: Embedder(load(source)) for name, source in embedders.items() if source}
                self._decoder = Decoder(load(main), lookups)
            self._tokenizer = read_tokenizer(file, conventions.maps_bytes) if file else _own(bundle, conventions)
            self._adopt(conventions, template, raw)
            self._stops = Stops(self._tokenizer, conventions.stops, [stop] if isinstance(stop, str) else stop)
            self._sampler = Sampler(self._decoder.logits, sampling, conventions.suppressed, seed)
            stack.callback(self._sampler.close)
            self._models = stack.pop_all()

    def _adopt(self, conventions: Conventions, template: str | os.PathLike[str] | None, raw: bool) -> None:
        tokenizer, start = self._tokenizer, conventions.start
        if isinstance(start, str):
            token = tokenizer.token(start)
            self._start = tokenizer.encode(start) if token is None else [token]
        else:
            self._start = tokenizer.start if start is None or (raw and not start) else list(start)
        ends = [each if isinstance(each, str) else tokenizer.name(each[0]) for each in conventions.stops]
        names = {
            "bos_token": "".join(map(tokenizer.name, self._start)),
            "eos_token": min(ends or map(tokenizer.name, sorted(tokenizer.ends)), key=len, default=""),
        }
        conventions.template_variables = names | conventions.template_variables
        if template:
            conventions.template = read_text(Path(template))
        self._conventions = Conventions() if raw else conventions

    @property
    def messages(self) -> list[dict[str, str]]:
        """The conversation so far, each with its "role" and "content"."""
        return [*self._messages, _message("assistant", self._answer.text)] if self._answer else [*self._messages]

    def clear(self) -> None:
        """Forget all but the system's message."""
        if self._answer:
            self._answer.close()
        self._messages, self._answer = self._system, None

    def send(self, prompt: str, *, max_tokens: int | None = None) -> Answer:
        """It ends any answer that is still being read. A prompt that is refused leaves the conversation as it was."""
        if max_tokens is not None and not (isinstance(max_tokens, numbers.Integral) and max_tokens > 0):
            raise ValueError(f"max_tokens must be a positive whole number, not {max_tokens!r}")
        messages = [*self.messages, _message("user", prompt)]
        tokens = self._tokens_of(render(self._conventions, messages))
        self.clear()
        self._messages, self._answer = messages, Answer()
        self._answer._pieces = self._write(self._answer, tokens, max_tokens)  # noqa: SLF001
        return self._answer

    def _tokens_of(self, text: str) -> list[int]:
        context, vocabulary = self._decoder.context, self._decoder.vocabulary
        if len(text) > context * _MOST_LETTERS_IN_A_TOKEN:
            raise ValueError(f"the prompt has {len(text)} characters, and the model's cache holds {context} tokens")
        tokens = self._tokenizer.encode(text)
        if tokens[: len(self._start)] != self._start:
            tokens = self._start + tokens
        if not tokens:
            raise ValueError("the prompt is empty")
        if len(tokens) > context:
            what = "the conversation" if self._answer else "the prompt"
            raise ValueError(f"{what} has {len(tokens)} tokens, and the model's cache holds only {context}")
        if unknown := [each for each in tokens if not 0 <= each < vocabulary]:
            raise ValueError(f"the tokenizer is not this model's: it gave token {unknown[0]}, of only {vocabulary}")
        return tokens

    def _write(self, answer: Answer, prompt: list[int], max_tokens: int | None) -> Generator[str, None, None]:
        continues = not (self._conventions.template or self._conventions.affixes)  # so a leading space counts
        stream, is_cut = TextStream(self._tokenizer, self._stops.texts, prompt if continues else ()), False
        for token in self._draw(answer, prompt):
            if token in self._stops.tokens:
                break
            if piece := stream.add(token):
                answer.text += piece
                yield piece
            answer.reached_max_tokens = len(answer.tokens) == max_tokens and not stream.is_stopped
            if stream.is_stopped or answer.reached_max_tokens:
                break
        else:
            is_cut = True
        if piece := stream.finish():
            answer.text += piece
            yield piece
        if is_cut:
            raise RuntimeError(f"the answer is cut short: the model's cache of {self._decoder.context} tokens is full")

    def _draw(self, answer: Answer, prompt: list[int]) -> Iterator[int]:
        """Until the cache is full."""
        start = time.perf_counter()
        answer.prompt_tokens = self._decoder.start_from(prompt)
        answer.tokens.append(self._sampler.choose())
        answer.prefill_seconds = time.perf_counter() - start
        yield answer.tokens[-1]
        while not self._decoder.is_full:
            start = time.perf_counter()
            self._decoder.append(answer.tokens[-1])
            answer.tokens.append(self._sampler.choose())
            answer.decode_seconds += time.perf_counter() - start
            yield answer.tokens[-1]

    def close(self) -> None:
        """Free the model's threads and memory now. It may be called twice."""
        self._models.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def generate(model: ModelSource, prompt: str, *, max_tokens: int | None = None, **options: Any) -> Answer:
    """Yield the pieces of a language model's answer to one prompt. The `options` are those of `Chat`."""
    with ExitStack() as stack:
        answer = stack.enter_context(Chat(model, **options)).send(prompt, max_tokens=max_tokens)
        answer._pieces = _closing(stack.pop_all(), answer._pieces)  # noqa: SLF001
    return answer


def _closing(models: ExitStack, pieces: Iterator[str]) -> Generator[str, None, None]:
    """An answer that is kept must not keep its model's memory and threads."""
    with models:
        yield from pieces


def _message(role: str, content: str) -> dict[str, str]:
    if not isinstance(content, str):
        raise TypeError(f"a prompt must be a string, not {type(content).__name__}")
    try:
        content.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"the prompt is not valid UTF-8 at character {error.start}") from None
    return {"role": role, "content": content}


def _own(bundle: BundleFile | None, conventions: Conventions) -> Tokenizer:
    if bundle and (content := bundle.read(TOKENIZER_JSON)):
        return HuggingFaceTokenizer(content)
    if bundle and (content := bundle.read(SENTENCEPIECE)):
        return SentencePieceTokenizer(content, conventions.maps_bytes)
    raise ValueError("the model comes with no tokenizer; give its tokenizer.json or tokenizer.model with --tokenizer")


def _sampling(own: Conventions, temperature: float | None, top_k: int | None, top_p: float | None) -> Sampling:
    if temperature is None:
        temperature = own.temperature or float(top_k is not None or top_p is not None)
    return Sampling(temperature, own.top_k or 0 if top_k is None else top_k, own.top_p or 1 if top_p is None else top_p)
