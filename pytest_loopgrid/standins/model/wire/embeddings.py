"""Stand-in embeddings, in OpenAI's shape. Texts that share words lie close, so a search still finds something."""

import re
import struct
from base64 import b64encode
from collections import Counter
from math import hypot
from zlib import crc32

from pytest_loopgrid.standins.model.wire.chat_completions import Json


def whole(body: Json) -> Json:
    given, model = body["input"], body["model"]
    is_batch = isinstance(given, list) and not any(isinstance(item, int) for item in given)  # numbers are tokens
    size = body.get("dimensions") or (3072 if "3-large" in str(model) else 1536)
    vectors = [_vector(str(text), size) for text in (given if is_batch else [given])]
    encoded = map(_base64, vectors) if body.get("encoding_format") == "base64" else vectors
    data = [{"object": "embedding", "index": index, "embedding": each} for index, each in enumerate(encoded)]
    return {"object": "list", "model": model, "data": data, "usage": {"prompt_tokens": 0, "total_tokens": 0}}


def _base64(vector: list[float]) -> str:
    return b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


def _vector(text: str, size: int) -> list[float]:
    counts = Counter(crc32(word.encode()) % size for word in re.findall(r"\w+", text.lower()) or [""])
    length = hypot(*counts.values())
    return [counts.get(place, 0) / length for place in range(size)]
