"""One pass over the pictures, which keeps of each what tells it from the others."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from PIL import Image

from ...handlers.core.collective import gather, rank, world_size
from ...handlers.progress import progress_bar
from ...images.decoding import Picture, Stored, UnreadableImage, as_array, as_pil, decode, deep_values, opened
from ...images.dicom import is_dicom, patient_of
from ..samples import Samples

SIDE, COLOUR_BINS = 32, 6
FINGERPRINT = np.dtype(
    [
        ("file", "<u8"),  # a digest of its bytes; 0 if it is generated or unreadable
        ("pixels", "<u8"),  # the same of its decoded pixels, which outlasts an edit of the metadata
        ("patient", "<u8"),  # a digest of a DICOM file's patient, or 0
        ("side", "<u2"),  # the picture's shorter one
        ("tint", "<f2", 4),  # its colours' mean and spread, whatever the exposure
        ("colours", "u1", COLOUR_BINS**3),  # the square roots of a histogram
        ("grey", "u1", (SIDE, SIDE)),
    ]
)
_MOST_BYTES_AT_ONCE, _MOST_AT_ONCE = 64 << 20, 256
_LEAST_BYTES_FOR_THREADS = 10_000  # of an average picture: smaller ones only fight over the interpreter
_DRAFT_SIDE = 4 * SIDE


def digest_of(content: bytes) -> int:
    """64 bits from which nothing of the content can be recovered. Never 0."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little") or 1


def file_digests(samples: Samples) -> np.ndarray:
    """The ``file`` field alone, without decoding."""
    stored = (each for chunk in _chunks(samples, range(len(samples))) for each in chunk)
    return np.fromiter((0 if each is None else _file_digest(each) for each in stored), np.uint64, len(samples))


def fingerprints_of(samples: Samples) -> np.ndarray:
    """A ``FINGERPRINT`` for each sample. Call it on all ranks, which share the work."""
    bounds = np.linspace(0, len(samples), world_size() + 1).astype(int)
    own = range(bounds[rank()], bounds[rank() + 1])
    found, done = np.zeros(len(own), FINGERPRINT), 0
    with ThreadPoolExecutor(torch.get_num_threads()) as pool, progress_bar(len(own), "compare", "image") as bar:
        for chunk in _chunks(samples, own):
            is_heavy = sum(map(_size_of, chunk)) > _LEAST_BYTES_FOR_THREADS * len(chunk)
            for fields in pool.map(_fingerprint, chunk) if is_heavy else map(_fingerprint, chunk):
                if fields:
                    found[done] = fields
                done += 1
            bar.update(len(chunk))
    return np.concatenate(gather(found)) if world_size() > 1 else found


def _chunks(samples: Samples, ids: range) -> Iterator[list[Stored | None]]:
    """Read here, as sources are not made for threads. None stands for a generated or unreadable sample."""
    chunk, size = list[Stored | None](), 0
    for part, row in map(samples.locate, ids):
        if part.source.key(row).startswith("["):  # one of several pictures is drawn, and it must be the same one
            random.seed(0)
        try:
            chunk.append(None if part.source.is_generated else part.source.read(row))
        except UnreadableImage:
            chunk.append(None)
        size += _size_of(chunk[-1])
        if len(chunk) == _MOST_AT_ONCE or size > _MOST_BYTES_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _size_of(stored: Stored | None) -> int:
    return len(stored) if isinstance(stored, bytes) else 0


def _file_digest(stored: Stored) -> int:
    return digest_of(stored if isinstance(stored, bytes) else as_array(stored).tobytes())


def _fingerprint(stored: Stored | None) -> tuple[object, ...] | None:
    if stored is None:
        return None
    try:
        picture = as_pil(_quickly_decoded(stored))
    except UnreadableImage:
        return None
    patient = patient_of(stored) if isinstance(stored, bytes) and is_dicom(stored) else ""
    # Pillow's filter, since OpenCV aliases where one side shrinks and the other grows, as with a line of text.
    small = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR).convert("RGB"))
    histogram = cv2.calcHist([small], [0, 1, 2], None, [COLOUR_BINS] * 3, [0, 256] * 3).ravel()
    mean, spread = cv2.meanStdDev(small[..., ::2].astype(np.int16) - small[..., 1:2])
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    return (
        _file_digest(stored),
        digest_of(b"%d,%d," % picture.size + picture.tobytes()),
        digest_of(patient.encode()) if patient else 0,
        min(*picture.size, 1 << 15),
        np.concatenate([mean, spread]).ravel() / (cv2.mean(grey)[0] + 16),
        np.sqrt(histogram) * (255 / SIDE),
        grey,
    )


def _quickly_decoded(stored: Stored) -> Picture:
    """A large JPEG at a fraction of its size, and a deep picture stretched to its own brightest value."""
    if not isinstance(stored, bytes):
        return decode(stored)
    with opened(stored) as image:
        if (values := deep_values(image, stored)) is not None:
            return as_array(values / max(1, values.max()))
        image.draft(None, (_DRAFT_SIDE, _DRAFT_SIDE))
        image.load()
        return image if image.mode in ("RGB", "L") and not image.has_transparency_data else decode(image)
