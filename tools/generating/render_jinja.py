"""A script that renders one chat template in Jinja's sandbox, with the names that Hugging Face's templates expect."""

import contextlib
import json
import re
import sys
import time
from typing import Any, NoReturn

_MOST_MEMORY = 1 << 30
_MOST_LETTERS = 1 << 24
_TRAINING_MARK = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")


def _refuse(message: object) -> NoReturn:
    raise ValueError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _render(template: str, variables: dict[str, Any]) -> str:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = _to_json
    sandbox.globals.update(raise_exception=_refuse, strftime_now=lambda form: time.strftime(form))
    text = sandbox.from_string(_TRAINING_MARK.sub(r"\1\2with", template)).render(variables)
    if len(text) > _MOST_LETTERS:
        raise ValueError(f"it wrote {len(text)} characters, over the limit of {_MOST_LETTERS}")
    return text


def _limit(seconds: float) -> None:
    if sys.platform != "win32":  # there, only the parent's timeout holds
        import resource

        for kind, most in ((resource.RLIMIT_AS, _MOST_MEMORY), (resource.RLIMIT_CPU, int(seconds) + 2)):
            with contextlib.suppress(ValueError, OSError):  # the limit is lower already, or the system has none
                resource.setrlimit(kind, (most, most))


def _main() -> None:
    template, variables, seconds = json.load(sys.stdin)
    _limit(seconds)
    try:
        sys.stdout.buffer.write(_render(template, variables).encode())
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    _main()
