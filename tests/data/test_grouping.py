"""Which samples belong together, by their pictures and by their names."""

import io
import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps
from sklearn.metrics import adjusted_rand_score

from ignite_cls.data import holding_out
from ignite_cls.data.grouping import near_copies
from ignite_cls.data.grouping.fingerprints import fingerprints_of
from ignite_cls.data.grouping.groups import GroupFinder
from ignite_cls.data.samples import Part, Samples
from ignite_cls.data.sources.base import Source
from tests.support.scans import dicom_file
from tests.support.toy_jobs import scene


class InMemory(Source):
    title, has_names = "list", True

    def __init__(self, labels, files=None, names=None):
        self.labels, self.files, self.names = labels, files, names

    def __len__(self):
        return len(self.labels)

    def label(self, row):
        return self.labels[row]

    def key(self, row):
        return self.names[row] if self.names else f"{row}.png"

    def read(self, row):
        return self.files[row]


def samples_of(*columns):
    return Samples([Part(InMemory(*columns), np.arange(len(columns[0])))])


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def groups_of_files(labels, files):
    samples = samples_of(labels, files)
    return GroupFinder(samples, fingerprints_of(samples), are_classes=True).all_groups()


CHANGES = {
    "the same": lambda image: encoded(image),
    "another format": lambda image: encoded(image, "BMP"),
    "small and compressed": lambda image: encoded(image.resize((40, 40)), "JPEG", quality=50),
    "darker": lambda image: encoded(ImageEnhance.Brightness(image).enhance(0.6)),
    "mirrored": lambda image: encoded(ImageOps.mirror(image)),
    "a quarter turn": lambda image: encoded(image.rotate(90)),
    "cropped": lambda image: encoded(image.crop((5, 2, 62, 59))),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_copy_joins_its_original_and_nothing_else(change):
    rng = np.random.default_rng(0)
    images, labels = [scene(rng) for _ in range(60)], ["a", "b"] * 40
    groups = groups_of_files(labels, [*map(encoded, images), *map(CHANGES[change], images[:20])])
    assert adjusted_rand_score([*range(60), *range(20)], groups.ids) == 1
    assert "80 samples make 60 groups" in groups.account()


def test_a_video_of_many_frames_is_one_group():
    rng, files = np.random.default_rng(0), []
    for _ in range(10):
        view = np.asarray(scene(rng), float)
        frames = (view + rng.normal(0, 3, view.shape) for _ in range(30))
        files += [encoded(Image.fromarray(frame.clip(0, 255).astype(np.uint8))) for frame in frames]
    assert adjusted_rand_score(np.arange(300) // 30, groups_of_files(["a"] * 150 + ["b"] * 150, files).ids) == 1


def test_the_look_alikes_of_a_production_line_stay_apart():
    rng = np.random.default_rng(0)
    product = scene(rng)
    files = [encoded(Image.blend(product, scene(rng), 0.1)) for _ in range(120)]
    assert groups_of_files(["good", "bad"] * 60, files).count == 120


def test_copies_are_found_in_a_class_that_is_too_large_to_compare_whole(monkeypatch):
    monkeypatch.setattr(near_copies, "_BLOCK", 64)
    monkeypatch.setattr(near_copies, "_ALWAYS_ALIGNED", 0)
    compared, distances = [], near_copies.shape_distances
    monkeypatch.setattr(near_copies, "shape_distances", lambda a, b: compared.append(len(a)) or distances(a, b))
    rng = np.random.default_rng(0)
    images = [scene(rng, side=32) for _ in range(400)]
    ids = groups_of_files(["a"] * 440, [*map(encoded, images), *map(CHANGES["darker"], images[:40])]).ids
    assert np.array_equal(ids[400:], ids[:40]) and len(set(ids)) == 400 and max(compared) <= 64


def test_scans_are_grouped_by_the_patient_in_their_headers():
    pixels = np.random.default_rng(0).integers(0, 4000, (24, 20, 20), np.uint16)
    groups = groups_of_files(["a", "b"] * 12, [dicom_file(x, PatientID=f"P{n // 4}") for n, x in enumerate(pixels)])
    assert adjusted_rand_score(np.arange(24) // 4, groups.ids) == 1 and "one patient" in groups.account()


def groups_by_name(name_of, are_classes):
    labels = [["cat", "dog"][n // 4 % 2] if are_classes else f"line {n}" for n in range(80)]
    names = [name_of.format(label=label, group=n // 4, own=n % 4, n=n) for n, label in enumerate(labels)]
    return GroupFinder(samples_of(labels, None, names), None, are_classes).all_groups().ids


@pytest.mark.parametrize(
    "pattern, are_classes",
    [
        ("{label}/IMG_{group}_jpg.rf.{n:032x}.jpg", True),
        ("{label}/part{group}_aug_{own}.png", True),
        ("{label}/clip{group}_frame_{own:04}.jpg", True),
        ("{label}/Patient_{group}-{n}.png", True),
        ("{label}/walk{group}/{own}.png", True),
        ("{label}/C{group}ThinF_cell_{n}.png", True),
        ("page_{group:03}_line_{own}.png", False),
        ("book{group}/{own:05}.png", False),
        ("a01-{group:03}-{own:02}.png", False),
    ],
)
def test_names_tell_of_one_source(pattern, are_classes):
    assert adjusted_rand_score(np.arange(80) // 4, groups_by_name(pattern, are_classes)) == 1


@pytest.mark.parametrize(
    "pattern",
    ["{label}/{n}.jpg", "{label}.{n}.jpg", "{label}/{label}_{n}.jpg", "{label}/IMG_{n}.jpg", "x/{label}_aug_{n}.png"],
)
def test_a_class_name_or_a_counter_is_no_source(pattern):
    assert len(set(groups_by_name(pattern, True))) == 80


@given(st.lists(st.text(string.printable + "é٣", max_size=20), min_size=1, max_size=30), st.booleans())
def test_any_names_give_numbers_without_gaps(names, are_classes):
    groups = GroupFinder(samples_of(["a"] * len(names), None, names), None, are_classes).all_groups()
    assert set(groups.ids) == set(range(groups.count)) and len(groups.ids) == len(names)


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 11), st.integers(0, 9)), min_size=1, max_size=60),
    st.floats(0.05, 0.9),
)
def test_a_share_is_of_whole_new_groups_and_leaves_every_class_to_train_on(rows, share):
    labels, names, draws = map(np.array, zip(*rows, strict=True))
    groups, is_new = np.unique(names, return_inverse=True)[1], draws > 0
    is_held_out = holding_out.in_share(samples_of(labels.tolist()), share, True, groups, is_new)
    assert not set(groups[is_held_out]) & set(groups[~is_held_out])
    assert is_new[is_held_out].all() and set(labels[~is_held_out]) == set(labels)
