"""Text to tokens and back, through the `tokenizers` and `sentencepiece` libraries."""

import contextlib
import importlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

INSTALL_HINT = 'install it with `pip install "litejit[text]"`'

_MARKUP = re.compile(r"<[^<>\s]{1,64}>|\[[^\[\]\s]{1,64}\]")
_HUGE_NUMBER = re.compile(rb'"(?<!length")\s*:\s*\d{8}')  # the library fills a table up to the largest token
# GPT-2's letters for bytes: those that Latin-1 cannot show are moved past it, in order.
_HIDDEN = [*range(33), *range(127, 161), 173]
_LETTERS = {byte: 256 + at for at, byte in enumerate(_HIDDEN)}
_BYTES = {letter: byte for byte, letter in _LETTERS.items()}


class Tokenizer(Protocol):
    start: list[int]  # what it puts before a text by itself
    ends: set[int]  # where a text ends, if nothing else says

    def encode(self, text: str) -> list[int]:
        """It adds no token, and knows the special ones by their names."""

    def decode(self, tokens: Sequence[int]) -> str:
        """Special tokens and unknown numbers give no text."""

    def token(self, name: str) -> int | None: ...

    def name(self, token: int) -> str: ...


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise RuntimeError(f"this tokenizer needs the package `{name}`; {INSTALL_HINT}") from None


@contextlib.contextmanager
def _blaming_the_file() -> Iterator[None]:
    """`tokenizers` raises a bare `Exception`, or for a panic in Rust not even that."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise ValueError(f"the tokenizer is not a valid tokenizer.json: {error}") from None


class HuggingFaceTokenizer:
    def __init__(self, content: bytes) -> None:
        library = _library("tokenizers")
        with _blaming_the_file():
            if _HUGE_NUMBER.search(content):
                raise ValueError("a token's number is 10,000,000 or more")
            own = library.Tokenizer.from_str(content.decode("utf-8-sig"))
            if hasattr(own, "compile"):  # since version 1, which `transformers` may keep out of an environment
                own.padding = own.truncation = None
                own = own.compile()
                added = own.added_tokens
            else:
                own.no_padding()
                own.no_truncation()
                added = own.get_added_tokens_decoder()
            plain, whole = (own.encode("a", add_special_tokens=adds).ids for adds in (False, True))
        self._own, self._size = own, max([own.get_vocab_size(), *(token + 1 for token in added)])
        self.start: list[int] = whole[: whole.index(plain[0])] if plain and plain[0] in whole else []
        self.ends = {token for token, each in added.items() if each.special}

    def encode(self, text: str) -> list[int]:
        with _blaming_the_file():
            return list(self._own.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        with _blaming_the_file():
            return str(self._own.decode([each for each in tokens if 0 <= each < self._size], skip_special_tokens=True))

    def token(self, name: str) -> int | None:
        token: int | None = self._own.token_to_id(name)
        return token

    def name(self, token: int) -> str:
        return (0 <= token < self._size and self._own.id_to_token(token)) or ""


class SentencePieceTokenizer:
    def __init__(self, content: bytes, maps_bytes: bool = False) -> None:
        self._own = own = _library("sentencepiece").SentencePieceProcessor()
        try:
            own.load_from_serialized_proto(content)
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"the tokenizer is neither a tokenizer.json nor a SentencePiece model: {error}") from None
        self._size, self._maps_bytes = len(own), maps_bytes
        self.start: list[int] = [own.bos_id()] * (own.bos_id() >= 0)
        self.ends: set[int] = {own.eos_id()} - {-1}

    def encode(self, text: str) -> list[int]:
        """The library never finds a control token, such as `<s>`, in a text."""
        tokens, at = [], 0
        for match in _MARKUP.finditer(text):
            if (token := self.token(match[0])) is not None and self._own.is_control(token):
                tokens += [*self._plain(text[at : match.start()]), token]
                at = match.end()
        return tokens + self._plain(text[at:])

    def _plain(self, text: str) -> list[int]:
        return list(self._own.encode(text.encode().decode("latin-1").translate(_LETTERS) if self._maps_bytes else text))

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self._own.decode([each for each in tokens if 0 <= each < self._size]) or ""
        return text.translate(_BYTES).encode("latin-1", "ignore").decode(errors="replace") if self._maps_bytes else text

    def token(self, name: str) -> int | None:
        token: int = self._own.piece_to_id(name)
        return token if self.name(token) == name else None

    def name(self, token: int) -> str:
        return str(self._own.id_to_piece(token)) if 0 <= token < self._size else ""
