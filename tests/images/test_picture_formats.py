"""HEIC, DICOM and TIFF files with many bands give what the same pictures give as PNG."""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom.examples import ct, palette_color, rgb_color

from ignite_cls import Predictor
from ignite_cls.images.decoders import Decode, DecodeImage, DecodeImagePIL
from ignite_cls.images.decoding import UnreadableImage, as_array, stored_size
from tests.support.scans import dicom_file

RAMP = np.add.outer(np.arange(32), 4 * np.arange(48)).astype(np.uint8)


def heic_file(pixels, orientation=1):
    image, exif = Image.fromarray(pixels), Image.Exif()
    exif[0x0112] = orientation
    pillow_heif.register_heif_opener()
    image.save(file := io.BytesIO(), "HEIF", quality=-1, chroma=444, exif=exif.tobytes())
    return file.getvalue()


def tiff_file(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


@pytest.mark.parametrize("decoder", [Decode(), DecodeImage(), DecodeImagePIL()])
def test_heic_is_decoded_upright(decoder):
    pixels = np.dstack([RAMP, RAMP[::-1], 255 - RAMP])
    assert np.abs(as_array(decoder(heic_file(pixels))).astype(int) - pixels).max() <= 2
    assert np.abs(as_array(decoder(heic_file(pixels, 6))).astype(int) - np.rot90(pixels, -1)).max() <= 2


def test_heic_among_jpegs_is_trained_on(cli):
    rng = np.random.default_rng(0)
    for n in range(16):
        (folder := Path("phone", "ab"[n % 2])).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 256, (32, 32, 3), np.uint8)
        (folder / f"{n}.HEIC").write_bytes(heic_file(pixels)) if n < 6 else Image.fromarray(pixels).save(
            folder / f"{n}.JPG"
        )
    cli("init", "phone")
    assert sum(cli("check", "phone.yml", "--json").json["samples"].values()) == 16


def test_a_missing_decoder_gives_its_install_command(monkeypatch, cli, classifier_run):
    Path("a.heic").write_bytes(heic_file(np.dstack([RAMP] * 3)))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "pip install '.[heic]'" in cli("predict", classifier_run, "a.heic", status=2).err


def test_a_picture_that_cannot_be_read_is_a_finding_unless_it_has_a_twin(cli, classifier):
    shutil.copytree(classifier["Train"]["dataset"]["data_dir"], "data")
    Path("data/a/0.NEF").write_bytes(b"raw")
    Path("data/a/alone.NEF").write_bytes(b"raw")
    (finding,) = cli("check", classifier, "-o", "Train.dataset.data_dir=data", "--json").json["findings"]
    assert "1 of 49 samples" in finding["message"] and "alone.NEF" in finding["message"]


def grey(data):
    return as_array(Decode("Gray")(data)).astype(int)


@pytest.mark.parametrize("interpretation", ["MONOCHROME2", "MONOCHROME1"])
def test_dicom_is_rescaled_windowed_and_inverted(interpretation):
    stored = np.linspace(0, 2000, 32 * 48).astype(np.uint16).reshape(32, 48)
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1024, "WindowCenter": [40, 600], "WindowWidth": [400, 2000]}
    # The standard's linear window: PS3.3, C.11.2.1.2.1.
    expected = 255 * ((2.0 * stored - 1024 - 39.5) / 399 + 0.5).clip(0, 1)
    found = grey(dicom_file(stored, PhotometricInterpretation=interpretation, **tags))
    assert np.abs(found - (255 - expected if interpretation == "MONOCHROME1" else expected)).max() <= 1


def test_dicom_without_a_window_spans_its_own_values():
    assert grey(dicom_file(np.array([[-100, 0, 155]], np.int16))).tolist() == [[0, 100, 255]]


def test_dicom_follows_its_lookup_table():
    table = pydicom.Dataset()
    table.LUTDescriptor = [3, 10, 8]
    table.add_new("LUTData", "US", [200, 0, 50])
    assert grey(dicom_file(np.array([[10, 11, 12]], np.uint16), VOILUTSequence=[table])).tolist() == [[200, 0, 50]]


def test_pydicoms_own_examples():
    def decoded(dataset):
        dataset.save_as(file := io.BytesIO())
        return as_array(Decode()(file.getvalue()))

    assert np.array_equal(decoded(rgb_color), rgb_color.pixel_array)
    assert np.ptp(decoded(palette_color).astype(int), axis=2).max() > 50
    assert np.corrcoef(decoded(ct)[..., 0].ravel(), ct.pixel_array.ravel())[0, 1] > 0.999


def test_a_dicom_series_in_one_file_and_a_cut_one_are_named():
    with pytest.raises(UnreadableImage, match="series of 3 frames"):
        Decode()(dicom_file(np.zeros((3, 8, 8), np.uint16)))
    with pytest.raises(UnreadableImage, match="damaged"):
        Decode()(dicom_file(np.zeros((32, 32), np.uint16))[:-900])


BANDS = np.random.default_rng(0).integers(1, 255, (16, 24, 5), np.uint8)
TIFFS = {
    "rgb and an extra band": lambda v: tiff_file(v[..., :4], photometric="rgb", extrasamples=[0]),
    "a fourth band marked as alpha": lambda v: tiff_file(v[..., :4], photometric="rgb"),
    "grey with extra bands": lambda v: tiff_file(v, photometric="minisblack", planarconfig="contig"),
    "planes": lambda v: tiff_file(v.transpose(2, 0, 1), photometric="minisblack", planarconfig="separate"),
    "compressed": lambda v: tiff_file(v, photometric="minisblack", planarconfig="contig", compression="lzw"),
    "imagej channels": lambda v: tiff_file(v.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}),
    "a bare array": lambda v: tiff_file(v, photometric="minisblack"),
    "16 bits": lambda v: tiff_file(v.astype(np.uint16) * 257, photometric="minisblack", planarconfig="contig"),
    "reflectances": lambda v: tiff_file(v.astype(np.float32) / 255, photometric="minisblack", planarconfig="contig"),
}


@pytest.mark.parametrize("form", TIFFS)
def test_bands_are_chosen_and_never_dropped_unasked(form):
    data = TIFFS[form](BANDS)
    assert np.array_equal(Decode(bands=[4, 1, 2])(data), BANDS[..., [3, 0, 1]])
    assert np.array_equal(Decode("Gray", bands=[4])(data), BANDS[..., 3])
    assert stored_size(data) == (24, 16)
    for decoder in (Decode(), Decode(bands=[6]), DecodeImage(), DecodeImagePIL()):
        with pytest.raises(UnreadableImage, match=r"has [45] bands"):
            decoder(data)


def test_real_transparency_is_no_band():
    pixels = np.dstack([BANDS[..., :3], np.tile(np.uint8([0, 255]), (16, 12))])
    found = as_array(Decode()(tiff_file(pixels, photometric="rgb")))
    assert (found[:, ::2] == 255).all() and np.array_equal(found[:, 1::2], pixels[:, 1::2, :3])


def test_init_asks_for_bands_and_the_model_learns_from_the_fourth(cli):
    rng = np.random.default_rng(0)
    for n in range(40):
        values = rng.integers(40, 120, (16, 16, 4)).astype(np.uint16) * 16
        values[..., 3] += 1900 * (n % 2)
        (folder := Path("aerial", ["turf", "grass"][n % 2])).mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.tif").write_bytes(tiff_file(values, photometric="minisblack", planarconfig="contig"))
    assert "has 4 bands" in cli("init", "aerial", status=2).err
    cli("init", "aerial", "--bands", "4,1,2")
    cli("train", "aerial.yml", "-o", "Global.epoch_num=15", "Train.loader.batch_size_per_card=8")
    predictor = Predictor("output/aerial")
    assert {answer.prediction for answer in predictor("aerial/grass")} == {"grass"}
    assert {answer.prediction for answer in predictor("aerial/turf")} == {"turf"}
    Image.new("RGB", (16, 16)).save("plain.png")
    assert "ordinary picture" in next(predictor.predict("plain.png")).error


def test_a_deep_pillow_image_obeys_white_level_as_its_file_does():
    image = Image.fromarray(np.array([[0, 2048, 4095]], np.uint16))
    image.save(file := io.BytesIO(), "PNG")
    decoder = Decode("Gray", white_level=4095)
    assert as_array(decoder(image)).tolist() == as_array(decoder(file.getvalue())).tolist() == [[0, 128, 255]]
