"""Stand-in embeddings, in OpenAI's shape. Texts that share words lie close, so a search still finds something."""

import re
from collections import Counter
from math import hypot
from zlib import crc32

from pytest_loopgrid.standins.model.wire.chat_completions import Json


def whole(body: Json) -> Json:
    given, model = body["input"], body["model"]
    is_batch = isinstance(given, list) and not any(isinstance(item, int) for item in given)  # numbers are tokens
    size = body.get("dimensions") or (3072 if "3-large" in str(model) else 1536)
    data = [
        {"object": "embedding", "index": index, "embedding": _vector(str(text), size)}
        for index, text in enumerate(given if is_batch else [given])
    ]
    return {"object": "list", "model": model, "data": data, "usage": {"prompt_tokens": 0, "total_tokens": 0}}


def _vector(text: str, size: int) -> list[float]:
    counts = Counter(crc32(word.encode()) % size for word in re.findall(r"\w+", text.lower()) or [""])
    length = hypot(*counts.values())
    return [counts.get(place, 0) / length for place in range(size)]
