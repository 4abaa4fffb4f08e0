from hashlib import sha256


def compute_digest(*values: str) -> int:
    """A stable 63-bit hash of `values`, which fits a signed 64-bit column."""
    return int.from_bytes(sha256("\0".join(values).encode("utf-16-le")).digest()[:8]) >> 1


def compute_text_digest(title: str, text: str) -> int:
    """Identifies an article whatever its label, date and link."""
    return compute_digest("text", title, text)
