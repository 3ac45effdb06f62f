import numpy as np
import pytest
from PIL import Image, ImageCms

from pulsatrix.models import Preprocessing, read_image

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = RGB[..., 0]


@pytest.fixture
def reread(tmp_path):
    def reread(image, suffix, **options):
        image.save(tmp_path / f"image.{suffix}", **options)
        return np.asarray(read_image(tmp_path / f"image.{suffix}"))

    return reread


@pytest.mark.parametrize("suffix", ["png", "webp", "tiff"])
def test_exif_rotation_is_applied_once(reread, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    shown = reread(Image.fromarray(RGB), suffix, exif=exif, lossless=True)
    np.testing.assert_array_equal(shown, np.rot90(RGB, -1))


@pytest.mark.parametrize(
    ("values", "suffix"),
    [
        (GREY, "png"),
        *((GREY.astype(np.uint16) * 257, suffix) for suffix in ("png", "tiff", "pgm")),
        ((GREY.astype(np.uint16) * 257).astype(">u2"), "tiff"),
        (GREY.astype(np.float32) / 255, "tiff"),
    ],
)
def test_grey_of_any_depth(reread, values, suffix):
    np.testing.assert_array_equal(reread(Image.fromarray(values), suffix), np.dstack([GREY] * 3))


def test_palette_and_cmyk(reread):
    np.testing.assert_array_equal(reread(Image.fromarray(RGB).quantize(), "png"), RGB)
    np.testing.assert_allclose(reread(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "jpg")[0, 0], (255, 0, 0), atol=2)


@pytest.mark.parametrize(
    ("image", "options", "shown"),
    [
        (Image.new("RGBA", (2, 2), (255, 0, 0, 128)), {}, (255, 127, 127)),
        (Image.new("LA", (2, 2), (0, 0)), {}, (255, 255, 255)),
        (Image.new("P", (2, 2), (9, 9, 9)), {"transparency": 0}, (255, 255, 255)),
        (Image.new("RGB", (2, 2), (1, 2, 3)), {"transparency": (1, 2, 3)}, (255, 255, 255)),
        (Image.new("I;16", (2, 2), 300), {"transparency": 300}, (255, 255, 255)),
        (Image.new("I;16", (2, 2), 257), {"transparency": 300}, (1, 1, 1)),
    ],
)
def test_transparency_is_shown_on_white(reread, image, options, shown):
    assert tuple(reread(image, "png", **options)[0, 0]) == shown


def test_a_colour_profile_is_applied_once_and_a_broken_one_ignored(reread, tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    image = Image.new("RGB", (8, 8), (200, 90, 30))
    np.testing.assert_allclose(reread(image, "png", icc_profile=swapped)[0, 0], (30, 90, 200), atol=1)
    cropped = Preprocessing().crop(read_image(tmp_path / "image.png"))
    np.testing.assert_allclose(cropped.getpixel((0, 0)), (30, 90, 200), atol=1)
    assert tuple(reread(image, "png", icc_profile=b"junk")[0, 0]) == (200, 90, 30)


def test_preprocessing_keeps_the_centre_and_normalises_it():
    preprocessing = Preprocessing((3, 4, 4), crop_pct=1, mean=(0.5, 0.4, 0.3), std=(0.5, 0.2, 0.1))
    expected = (RGB[:, 1:5] / 255 - (0.5, 0.4, 0.3)) / (0.5, 0.2, 0.1)
    np.testing.assert_allclose(preprocessing(Image.fromarray(RGB)), expected.transpose(2, 0, 1)[None], atol=1e-5)
    np.testing.assert_allclose(preprocessing.low.ravel(), (-1, -2, -3), rtol=1e-6)
    np.testing.assert_allclose(preprocessing.high.ravel(), (1, 3, 7), rtol=1e-6)


def test_a_thin_strip_is_not_enlarged_whole():
    strip = Image.new("L", (1_000_000, 1))
    strip.paste(200, (499_000, 0, 501_000, 1))
    np.testing.assert_array_equal(Preprocessing().crop(strip), np.full((224, 224, 3), 200))
