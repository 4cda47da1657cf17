"""A signed hash chain of JSON records. Nothing here is particular to LoopGrid."""

import json
from base64 import b64decode, b64encode
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property, lru_cache
from hashlib import sha256
from operator import attrgetter
from typing import Any, NamedTuple

from nacl.bindings import crypto_sign, crypto_sign_open, crypto_sign_seed_keypair
from nacl.exceptions import BadSignatureError

GENESIS = "0" * 64

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
_ED25519_DER_PREFIX = bytes.fromhex("302a300506032b6570032100")


def canonical(value: Any) -> bytes:
    """JSON with sorted keys and no whitespace. NaN, infinity and lone surrogates raise ValueError."""
    return _CANONICAL.encode(value).encode()


def digest(value: Any) -> str:
    """The hex SHA-256 of a value's canonical JSON."""
    return sha256(canonical(value)).hexdigest()


class Signer:
    """An Ed25519 key that anyone who knows its name can derive, so it is fit only for tests."""

    def __init__(self, name: str) -> None:
        self._name = name

    @cached_property
    def _pair(self) -> tuple[bytes, bytes]:
        return _key_pair(self._name)

    @property
    def public_key(self) -> bytes:
        return self._pair[0]

    @cached_property
    def key_id(self) -> str:
        return "ed25519:" + sha256(self.public_key).hexdigest()[:16]

    @property
    def public_pem(self) -> str:
        encoded = b64encode(_ED25519_DER_PREFIX + self.public_key).decode()
        return f"-----BEGIN PUBLIC KEY-----\n{encoded}\n-----END PUBLIC KEY-----\n"

    def sign(self, hex_hash: str) -> str:
        """The base64 signature of a hash's raw bytes."""
        return b64encode(crypto_sign(bytes.fromhex(hex_hash), self._pair[1])[:64]).decode()

    def signed(self, hex_hash: str, signature: str) -> bool:
        try:
            crypto_sign_open(b64decode(signature) + bytes.fromhex(hex_hash), self.public_key)
        except BadSignatureError:
            return False
        return True


@lru_cache(maxsize=256)
def _key_pair(name: str) -> tuple[bytes, bytes]:
    return crypto_sign_seed_keypair(sha256(name.encode()).digest())


class Link(NamedTuple):
    """One record and its proof. The record is kept as canonical bytes, which no caller can change."""

    seq: int
    content: bytes
    content_hash: str
    previous_hash: str
    chain_hash: str
    signature: str
    key_id: str


class BrokenLink(NamedTuple):
    link: Link
    reasons: tuple[str, ...]


def seal(seq: int, content: bytes, previous_hash: str, signer: Signer) -> Link:
    content_hash, chain_hash = _hashes(content, previous_hash)
    return Link(seq, content, content_hash, previous_hash, chain_hash, signer.sign(chain_hash), signer.key_id)


def _hashes(content: bytes, previous_hash: str) -> tuple[str, str]:
    content_hash = sha256(content).hexdigest()
    return content_hash, sha256(bytes.fromhex(previous_hash + content_hash)).hexdigest()


class Chain:
    """Links in order. Each is verified once: links are immutable, and `rewrite` forgets what was verified."""

    def __init__(self, signer: Signer) -> None:
        self.signer = signer
        self._links: list[Link] = []
        self._verified = 0
        self._failures: tuple[BrokenLink, ...] = ()

    @property
    def links(self) -> Sequence[Link]:
        return self._links

    def between(self, first_seq: int, last_seq: int) -> Sequence[Link]:
        links, seq = self._links, attrgetter("seq")
        return links[bisect_left(links, first_seq, key=seq) : bisect_right(links, last_seq, key=seq)]

    def holds(self, link: Link) -> bool:
        """Whether a link seen earlier is still there. Only this shows that the chain's tail was cut off."""
        return any(held.chain_hash == link.chain_hash for held in self.between(link.seq, link.seq))

    def append(self, record: Any, seq: int) -> Link:
        link = seal(seq, canonical(record), self._hash_before(len(self._links)), self.signer)
        self._links.append(link)
        return link

    def rewrite(self, links: Sequence[Link]) -> None:
        """Replace what is stored, as someone with access to the database could."""
        self._links, self._verified, self._failures = list(links), 0, ()

    def failures(self) -> tuple[BrokenLink, ...]:
        unverified = range(self._verified, len(self._links))
        self._failures += tuple(BrokenLink(self._links[i], reasons) for i in unverified if (reasons := self._check(i)))
        self._verified = len(self._links)
        return self._failures

    def copy(self) -> "Chain":
        twin = Chain(self.signer)
        twin._links, twin._verified, twin._failures = self._links.copy(), self._verified, self._failures
        return twin

    def _hash_before(self, index: int) -> str:
        return self._links[index - 1].chain_hash if index else GENESIS

    def _check(self, index: int) -> tuple[str, ...]:
        link, previous_hash = self._links[index], self._hash_before(index)
        content_hash, chain_hash = _hashes(link.content, previous_hash)
        reasons = []
        if link.content_hash != content_hash:
            reasons.append("content_hash_mismatch")
        if link.previous_hash != previous_hash:
            reasons.append("previous_chain_hash_mismatch")
        if link.chain_hash != chain_hash:
            reasons.append("chain_hash_mismatch")
        if link.key_id != self.signer.key_id:
            reasons.append("signing_key_not_loaded")
        elif not self.signer.signed(link.chain_hash, link.signature):
            reasons.append("signature_invalid")
        return tuple(reasons)
