"""Numbers and names as people read them."""

WARNING = "Warning: "  # starts a note that matters


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{_three_digits(seconds / size)} {unit}"
    return f"{seconds * 1e9:.0f} ns" if seconds else "0"


def byte_size(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{_three_digits(count / size)} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """A name from a model must not move the cursor, retitle the window or reorder the line."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _three_digits(value: float) -> str:
    return f"{value:.{2 - (value >= 9.995) - (value >= 99.95)}f}"
