"""The protobuf wire format."""

# The payloads of each field by number. A varint keeps its encoded bytes, so packed and unpacked runs look alike.
Message = dict[int, list[bytes]]

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_MASK = (1 << 64) - 1


def parse(data: bytes) -> Message:
    message: Message = {}
    at = 0
    while at < len(data):
        key, start = read_varint(data, at)
        wire = key & 7
        if wire == _VARINT:
            _, at = read_varint(data, start)
        elif wire == _SIZED:
            size, start = read_varint(data, start)
            at = start + size
        elif wire in (_FIXED32, _FIXED64):
            at = start + (4 if wire == _FIXED32 else 8)
        else:
            raise ValueError(f"unknown wire type {wire}")
        if at > len(data):
            raise ValueError("a field runs past the end")
        message.setdefault(key >> 3, []).append(data[start:at])
    return message


def last(message: Message, number: int) -> bytes:
    """The payload of a field that is not repeated; empty if it is absent."""
    return message.get(number, [b""])[-1]


def joined(message: Message, number: int) -> bytes:
    return b"".join(message.get(number, ()))


def integers(data: bytes) -> list[int]:
    """A run of varints, as signed 64-bit numbers."""
    values = []
    at = 0
    while at < len(data):
        value, at = read_varint(data, at)
        values.append(value - (value >> 63 << 64))
    return values


def integer(data: bytes) -> int:
    return integers(data)[-1] if data else 0


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value & _MASK, at + count + 1
    raise ValueError("a number has no end")


def integer_field(number: int, value: int) -> bytes:
    return encode_varint(number << 3 | _VARINT) + encode_varint(value)


def fixed32_field(number: int, payload: bytes) -> bytes:
    return encode_varint(number << 3 | _FIXED32) + payload


def sized_field(number: int, payload: bytes) -> bytes:
    return encode_varint(number << 3 | _SIZED) + encode_varint(len(payload)) + payload


def encode_varint(value: int) -> bytes:
    out, value = bytearray(), value & _MASK
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])
