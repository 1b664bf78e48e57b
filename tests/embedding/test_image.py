"""fe_embed_image. The tests with the real model need the extra `image`, which `make test` does not install."""

import io
import json
import sys
from importlib.util import find_spec

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

import fstore
from fstore.api import Call, Input, column
from fstore_plugins.embedding.image import EmbedImage, ImageModel
from fstore_plugins.embedding.pictures import picture

NAME, FILES = "timm/resnet18.a1_in1k", ("config.json", "model.safetensors")


@pytest.fixture(scope="module")
def model(from_hub):
    if not find_spec("torch"):
        pytest.skip("needs PyTorch: pip install '.[image]'")
    return from_hub(NAME, *FILES)


@pytest.fixture(scope="module")
def photos():
    """Two parts each of scikit-learn's photographs of a temple and a flower."""
    wholes = map(Image.fromarray, load_sample_images().images)
    return [whole.crop(box) for whole in wholes for box in ((0, 0, 480, 360), (120, 60, 560, 420))]


def blob(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def embed(store, values, parameters=""):
    store.register("t", pa.table({"photo": values}))
    store.sql(f"CREATE OR REPLACE VIEW v AS SELECT fe_embed_image(photo{parameters}) FROM t")
    return [row for (row,) in store.sql("FROM v").fetchall()]


def test_like_images_land_nearer_than_unlike(store, model, photos):
    vectors = np.array(embed(store, [blob(photo, "JPEG") for photo in photos]))
    assert vectors.shape == (4, 512)
    assert list((vectors @ vectors.T - np.eye(4)).argmax(axis=1)) == [1, 0, 3, 2]
    [(revision,)] = store.sql("SELECT value FROM fe_state(v) WHERE name = 'revision'").fetchall()
    assert json.loads(revision) == model.name


def test_agrees_with_timm(store, model, photos):
    import timm

    theirs = timm.create_model(f"local-dir:{model}", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    [ours] = embed(store, [blob(photos[0])], ", normalize := false")
    np.testing.assert_allclose(ours, theirs(prepare(photos[0])[None]).detach()[0], atol=1e-4)


def test_paths_and_a_folder_start_at_the_project_and_a_row_alone_matches(project, model, photos, copy_model):
    root = project({"fstore.toml": ""})
    copy_model(model, root / "resnet", *FILES)
    for at, photo in enumerate(photos):
        photo.save(root / f"{at}.png")
    paths = ["0.png", None, "1.png", str(root / "2.png"), "3.png"]
    with fstore.connect(root) as store:
        batch = embed(store, paths, ", model := 'resnet', batch_size := 3")
        assert batch[1] is None
        for path, row in zip(paths, batch, strict=True):
            assert store.apply("v", [{"photo": path}]).fetchall()[0][0] == pytest.approx(row, abs=1e-5)
        assert embed(store, [blob(photos[0])])[0] == pytest.approx(batch[0], abs=1e-5)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT fe_embed_image(photo) FROM t",
        "SELECT fe_embed_image(photo) FROM t WHERE n > 1 ORDER BY n DESC",
        "SELECT max(fe_embed_image(photo)) FROM t",
        "SELECT fe_embed_image(photo) FROM t JOIN range(5000) r(n) USING (n)",
    ],
)
def test_an_unreadable_image_names_its_row(store, model, photos, query):
    store.register("t", pa.table({"n": range(3000), "photo": [blob(photos[0]), *[None] * 2998, b"oops"]}))
    with pytest.raises((fstore.Error, duckdb.Error), match=r"fe_embed_image.*row 3000 of photo \(a blob of 4 bytes"):
        store.sql(query).fetchall()


def test_as_functions_of_another_connection(store, model, photos):
    [vector] = embed(store, [value := blob(photos[0])])
    store.attach(connection := duckdb.connect())
    connection.execute("CREATE TABLE new AS SELECT ? AS photo", [value])
    for query in ('FROM "v@1"(new)', 'SELECT "v@1:embed_image_photo"(photo) FROM new'):
        assert connection.sql(query).fetchall()[0][0] == pytest.approx(vector, abs=1e-5)


def test_after_group_by(store, model, photos):
    store.register("t", pa.table({"n": [1, 1, 2], "photo": [blob(photos[0])] * 3}))
    rows = store.sql(
        "SELECT n, fe_embed_image(p) FROM (SELECT n, min(photo) AS p FROM t GROUP BY n) ORDER BY n"
    ).fetchall()
    assert [(n, len(vector)) for n, vector in rows] == [(1, 512), (2, 512)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pytorch_model.bin": ""}, "has no model.safetensors"),
        ({"model.safetensors": ""}, "cannot load the model m"),
        ({"model.safetensors": "", "config.json": '{"architectures": ["ViTModel"]}'}, "no architecture that timm has"),
    ],
)
def test_only_timms_safetensors_are_loaded(project, model, files, message):
    files = {"config.json": '{"architecture": "resnet18"}'} | files
    with (
        fstore.connect(project({f"m/{name}": text for name, text in files.items()})) as store,
        pytest.raises(fstore.Error, match=message),
    ):
        embed(store, ["a.png"], ", model := 'm'")


def test_a_request_cannot_name_a_path():
    path = Input(column("photo", "VARCHAR"), "photo", Call("line 1", remote=True))
    with pytest.raises(fstore.Error, match="does not open a path that a request names"):
        EmbedImage().apply(path, ImageModel(NAME, "hub", "0" * 40, 512))


def test_without_the_extra(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(fstore.Error, match=r"pip install '\.\[image\]'"):
        embed(store, ["a.png"])


def test_numbers_are_no_images(store):
    with pytest.raises(fstore.Error, match="needs a path or a blob, but photo is BIGINT"):
        embed(store, [1])


@pytest.mark.parametrize(
    ("image", "size", "colour"),
    [
        (Image.new("L", (4, 2), 9), (4, 2), (9, 9, 9)),
        (Image.new("RGBA", (4, 2), (0, 0, 0, 0)), (4, 2), (255, 255, 255)),
        (Image.new("I;16", (4, 2), 257 * 100), (4, 2), (100, 100, 100)),
        (Image.new("RGB", (1, 9000), "red"), (1, 20), (255, 0, 0)),
    ],
)
def test_images_are_read_as_a_viewer_shows_them(tmp_path, image, size, colour):
    read = picture(blob(image), tmp_path, "row 1")
    assert (read.size, read.getpixel((0, 0))) == (size, colour)


def test_a_photograph_is_turned_upright(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    assert picture(blob(Image.new("RGB", (4, 2)), "JPEG", exif=exif), tmp_path, "row 1").size == (2, 4)


def test_why_an_image_is_unreadable(tmp_path, photos):
    for value, message in [
        ("a.png", "'a.png'.*No such file"),
        (b"", "none of JPEG"),
        (blob(photos[0])[:999], "truncated"),
    ]:
        with pytest.raises(fstore.Error, match=f"row 7 .*{message}"):
            picture(value, tmp_path, "row 7")
