"""Turns tokens into text as they come, and finds where an answer stops."""

from collections.abc import Iterable, Sequence

from ..model_file.conventions import Tokens
from .tokenizer import Tokenizer

_WINDOW = 16


class Stops:
    """The tokens that end an answer, and the longer texts that do."""

    def __init__(self, tokenizer: Tokenizer, of_model: Iterable[Tokens], of_user: Iterable[str]) -> None:
        self.tokens: set[int] = set()
        self.texts: list[str] = []
        for stop in of_model:
            if not isinstance(stop, str) and len(stop) > 1:
                stop = tokenizer.decode(stop) or stop[-1:]
            if not isinstance(stop, str):
                self.tokens.update(stop)
            elif (token := tokenizer.token(stop)) is not None:
                self.tokens.add(token)
            else:
                self._add_text(tokenizer, stop)
        if not (self.tokens or self.texts):
            self.tokens |= tokenizer.ends
        # Converters list a stop again after each punctuation mark, which belongs to the answer.
        texts = set(self.texts)
        self.texts = sorted(text for text in texts if text[1:] not in texts)
        for stop in of_user:
            self._add_text(tokenizer, stop)

    def _add_text(self, tokenizer: Tokenizer, text: str) -> None:
        """A special token leaves no text to be found."""
        tokens = tokenizer.encode(text)
        special = [each for each in tokens if not tokenizer.decode([each, each]) and tokenizer.name(each) in text]
        if special:
            self.tokens.add(special[0])
        elif text:
            self.texts.append(text)


class TextStream:
    """It holds back half a character, and whatever may be the start of a stop."""

    def __init__(self, tokenizer: Tokenizer, stops: Sequence[str], before: Sequence[int] = ()) -> None:
        self._tokenizer, self._stops = tokenizer, stops
        # A token's text depends on those before it, so a window of them is decoded each time.
        self._window, self._next_window = list(before), len(before)
        self._decoded = len(tokenizer.decode(before))
        self._held = ""
        self.is_stopped = False

    def add(self, token: int) -> str:
        self._window.append(token)
        text = self._tokenizer.decode(self._window)
        if text.endswith("\ufffd"):
            return ""
        self._held += text[self._decoded :]
        if len(self._window) - self._next_window >= _WINDOW:
            self._window = self._window[self._next_window :]
            self._next_window, text = len(self._window), self._tokenizer.decode(self._window)
        self._decoded = len(text)
        return self._release()

    def finish(self) -> str:
        return "" if self.is_stopped else self._held + self._tokenizer.decode(self._window)[self._decoded :]

    def _release(self) -> str:
        held = self._held
        if found := [at for stop in self._stops if (at := held.find(stop)) >= 0]:
            self.is_stopped = True
            return held[: min(found)]
        end = next(at for at in range(len(held) + 1) if at == len(held) or self._starts_a_stop(held[at:]))
        self._held = held[end:]
        return held[:end]

    def _starts_a_stop(self, text: str) -> bool:
        return any(stop.startswith(text) for stop in self._stops)
