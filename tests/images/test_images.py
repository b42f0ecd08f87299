import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from ignite_cls.images.decoders import Decode, DecodeImage, DecodeImagePIL
from ignite_cls.images.decoding import UnreadableImage, as_array, decode


def rgb(path):
    return as_array(Decode()(path.read_bytes())).astype(int)


def test_every_odd_image_decodes_to_a_picture(real_data):
    files = list(real_data("odd_images").glob("*/*"))
    assert len(files) == 204
    assert [file.name for file in files if rgb(file).shape[2] != 3] == []


def test_pngs_match_opencv_over_white(real_data):
    for file in real_data("odd_images").glob("pngsuite/*.png"):
        raw = np.atleast_3d(cv2.imread(str(file), cv2.IMREAD_UNCHANGED))
        values = raw / np.iinfo(raw.dtype).max
        colour = values[..., 2::-1] if values.shape[2] > 2 else values[..., :1]
        alpha = values[..., 3:] if values.shape[2] == 4 else 1
        data = file.read_bytes()
        if b"tRNS" in data and raw.shape[2] == 1:  # OpenCV ignores a grey image's transparent level
            level = struct.unpack_from(">H", data, data.index(b"tRNS") + 4)[0] / (2 ** data[24] - 1)
            alpha = ~np.isclose(values, level, atol=1e-7, rtol=0)
        if not file.name.startswith("exif"):
            assert np.abs(rgb(file) - 255 * (colour * alpha + 1 - alpha)).max() <= 2, file.name


def test_exif_rotation(real_data):
    folder = real_data("odd_images") / "exif_orientation"
    upright = rgb(folder / "Portrait_1.jpg")
    for tag in range(9):
        assert np.abs(rgb(folder / f"Portrait_{tag}.jpg") - upright).mean() < 5, tag
    turned = (folder / "Portrait_6.jpg").read_bytes()
    assert as_array(DecodeImage()(turned)).shape == upright.shape != as_array(DecodeImagePIL()(turned)).shape


@pytest.mark.parametrize(
    "name, twin, tolerance",
    [
        ("hopper.Lab.tif", "hopper.png", 12),
        ("hopper.avif", "hopper.png", 8),
        ("hopper.gif", "hopper.png", 12),
        ("hopper_16bit.pgm", "hopper_gray.jpg", 8),
        ("pil_sample_cmyk.jpg", "pil_sample_rgb.jpg", 25),
        ("iss634.webp", "iss634.gif", 3),
        ("16bit.MM.cropped.tif", "16bit.cropped.tif", 0),
    ],
)
def test_other_encodings_of_one_picture_look_alike(real_data, name, twin, tolerance):
    folder = real_data("odd_images") / "pillow"
    assert np.abs(rgb(folder / name) - rgb(folder / twin)).mean() <= tolerance


def encoded(image, kind="PNG"):
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def test_sixteen_bits_are_scaled_and_transparency_has_a_background():
    deep = encoded(Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16)))
    assert as_array(decode(deep)).tolist() == [[0, 100, 255]]
    assert decode(encoded(Image.new("RGBA", (1, 1), (9, 9, 9, 0))), background=40).getpixel((0, 0)) == (40, 40, 40)


@pytest.mark.parametrize("decoder", [Decode(), DecodeImagePIL(), DecodeImage()])
def test_broken_and_enormous_files_are_refused(decoder):
    photo = encoded(Image.effect_noise((64, 64), 50), "JPEG")
    small = encoded(Image.new("1", (1, 1)))
    header = b"IHDR" + struct.pack(">II", 13_000, 13_000) + small[24:29]
    enormous = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    for data, reason in ((b"", "empty"), (b"hello", "not an image"), (photo[:900], "truncated"), (enormous, "pixels")):
        with pytest.raises(UnreadableImage, match=reason):
            decoder(data)


@pytest.mark.parametrize(("least_side", "shape"), [(None, (400, 640)), (100, (100, 160)), (101, (200, 320))])
def test_a_large_jpeg_is_decoded_no_smaller_than_asked(least_side, shape):
    file = io.BytesIO()
    Image.new("RGB", (640, 400), (200, 30, 30)).save(file, "JPEG")
    pixels = np.asarray(Decode(least_side=least_side)(file.getvalue()))
    assert pixels.shape[:2] == shape and pixels[5, 5].tolist() == pytest.approx([200, 30, 30], abs=3)
