import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from ignite_cls.pages.ground_truth import MarkedLine, MarkedPage
from ignite_cls.pages.order import blocks_of
from ignite_cls.pages.outlines import strips_of
from ignite_cls.pages.regions import regions_of
from ignite_cls.pages.scans import Scan
from ignite_cls.pages.strips import Strip
from tests.support.printed_pages import LINES, printed


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=24), fill=st.nothing()))
def test_regions_are_those_of_scipy(mask):
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    expected = {frozenset(zip(*np.nonzero(labels == k), strict=True)) for k in range(1, count + 1)}
    assert {frozenset(zip(*region, strict=True)) for region in regions_of(mask)} == expected


def strips_on(pixels, *shapes):
    lines = [MarkedLine("a", *(np.reshape(x, (-1, 2)).astype(float) for x in shape), "") for shape in shapes]
    return strips_of(MarkedPage("a.xml", "page", "", lines), Scan(pixels))


@pytest.mark.parametrize("baseline", ["none", "rightwards", "leftwards"])
def test_a_curved_line_is_straightened(baseline):
    x = np.arange(50, 1150)
    y = (150 + 60 * ((x - 600) / 550) ** 2 + 0.1 * x).astype(int)
    pixels = np.full((400, 1200), 255, np.uint8)
    pixels[y + np.arange(-3, 4)[:, None], x] = np.where(x < 600, 0, 100)
    middle, down = np.stack([x, y], axis=1)[::25], np.array([0, 10])
    drawn = {"none": [], "rightwards": middle + down, "leftwards": middle[::-1] + down}[baseline]
    (strip,) = strips_on(pixels, (np.concatenate([middle - 2 * down, middle[::-1] + 2 * down]), drawn))
    cut = np.asarray(strip.cut(pixels))[:, 10:-10]
    assert np.abs(np.average(np.indices(cut.shape)[0], 0, 255 - cut) - 23.5).max() < 4
    assert cut[:, 0].min() < 30 < cut[:, -1].min()


def test_a_polygon_that_reaches_far_over_blank_paper_is_cut_down_but_a_heading_is_not():
    page = printed([(LINES[0], 30, 300), (LINES[1], 30, 350), (LINES[2], 30, 400)], (520, 450))
    page.image.paste(printed([("HEAD", 10, 0)], (300, 100), points=80).image, (0, 0))
    shapes = [(corners, [corners[3], corners[2]]) for corners in np.array(page.corners())]
    shapes[0][0][:2, 1] -= 150
    heading = [(10, 10), (250, 10), (250, 80), (10, 80)], [(10, 76), (250, 76)]
    strips = strips_on(np.asarray(page.image), *shapes, heading)
    assert strips[0].height < 1.4 * strips[1].height and strips[0].holds(np.array([[99, 306], [99, 324]])).max() < 1
    assert strips[3].height > 62


def test_lines_without_a_polygon_or_off_the_page():
    off = [(600, 0), (700, 0), (700, 20)]
    strips = strips_on(np.zeros((99, 500)), ([], [(0, 40), (200, 40)]), ([], [(0, 70), (200, 70)]), (off, []), ([], []))
    assert [strip and round(strip.height) for strip in strips] == [30, 30, None, None]


def order_of(named, degrees=0, **options):
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    names = sorted(named, key=lambda name: name[::-1])
    spines = (np.array([(left, y), (right, y)]) @ [[cos, sin], [-sin, cos]] for left, right, y in map(named.get, names))
    blocks = blocks_of([Strip(spine, 20) for spine in spines], **options)
    return ["+".join(names[k] for k in row) for block in blocks for row in block]


@given(st.floats(-180, 180), st.integers(2, 4), st.booleans())
def test_columns_between_a_title_and_a_footer_at_any_skew(degrees, count, right_to_left):
    columns = [{f"{c}.{k}": (330 * c, 330 * c + 300 - 9 * k, 40 + 25 * k) for k in range(6)} for c in range(count)]
    wide = {"title": (100, 330 * count - 100, 0), "footer": (0, 330 * count, 250)}
    expected = [name for column in columns[:: -1 if right_to_left else 1] for name in column]
    named = wide | {name: place for column in columns for name, place in column.items()}
    assert order_of(named, degrees, right_to_left=right_to_left) == ["title", *expected, "footer"]


def test_a_receipt_is_read_across():
    items = {f"item{k}": (0, 260, 25 * k) for k in range(6)} | {f"price{k}": (440, 500, 25 * k + 3) for k in range(6)}
    assert order_of(items, 4) == [f"item{k}+price{k}" for k in range(6)]
