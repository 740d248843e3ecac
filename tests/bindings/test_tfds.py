"""TFDS folders, against TFDS itself, which builds them here."""

import json
import shutil
import sys

import numpy as np
import pytest

import exparse
from exparse import TFRecordDataset
from harness import run, sh

pytestmark = pytest.mark.training
NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NUMBERS += ["bool", "float16", "float32", "float64"]


def every_feature(tfds):
    kinds = tfds.features

    def tensor(shape, dtype="float32", encoding="none", **more):
        return kinds.Tensor(shape=shape, dtype=np.dtype(dtype), encoding=encoding, **more)

    sequence = kinds.Sequence
    features = {
        "id": kinds.Scalar(np.int64),
        "text": kinds.Text(),
        "words": tensor((2, None), object),
        "label": kinds.ClassLabel(names=["a", "b", "c"]),
        "image": kinds.Image(shape=(8, 8, 3), encoding_format="jpeg"),
        "mask": kinds.LabeledImage(labels=2, shape=(8, 8, 1), encoding_format="png"),
        "video": kinds.Video(shape=(None, 8, 8, 3)),
        "audio": kinds.Audio(dtype=np.int16),
        "pair": kinds.Translation(["de", "en"]),
        "pairs": kinds.TranslationVariableLanguages(["de", "en"]),
        "outer": {"inner": {"x": tensor((2,))}},
        "objects": sequence({"box": kinds.BBoxFeature(), "label": kinds.ClassLabel(num_classes=3)}),
        "three": sequence(tensor((2,), "int32"), length=3),
        "three_rows": sequence(tensor((None,), "int32", "zlib"), length=3),
        "nested": sequence(sequence(tensor((2,), "uint8"))),
        "nested_deeply": sequence(sequence(sequence(kinds.Text()))),
        "nested_shapes": sequence(sequence(tensor((None, None), "int16", "zlib"))),
        "steps": kinds.Dataset(
            {
                "observation": {
                    "image": kinds.Image(shape=(8, 8, 3)),
                    "state": tensor((3,), "float64"),
                },
                "depth": tensor((2, 2), "float64", "zlib"),
                "points": tensor((None, 3), "float32", "bytes"),
                "is_last": np.bool_,
            }
        ),
        "optional": {
            "text": kinds.Text(optional=True),
            "vector": tensor((2,), optional=True),
            **{
                dtype: kinds.Scalar(np.dtype(dtype), optional=True)
                for dtype in ("int8", "int64", "float32", "float64", "bool")
            },
        },
    }
    shapes = [(), (2, 3), (None,), (None, 2), (2, None, 3), (None, None), (None, 2, None, 3)]
    for encoding in ("none", "bytes", "zlib"):
        features[encoding] = {
            dtype: tensor((3,), dtype, encoding)
            for dtype in NUMBERS
            if encoding == "none" or dtype != "uint32"  # TFDS cannot decode that.
        }
        for number, shape in enumerate(shapes[: 5 if encoding == "none" else None]):
            features[encoding][f"shape{number}"] = tensor(shape, "int32", encoding)
    return kinds.FeaturesDict(features)


def made_up(tfds, feature, draw):
    kinds, class_name = tfds.features, type(feature).__name__
    if class_name == "TranslationVariableLanguages":
        return {"de": "ja", "en": ["yes", "yeah"][: draw.integers(1, 3)]}
    if isinstance(feature, kinds.FeaturesDict):
        return {name: made_up(tfds, part, draw) for name, part in feature.items()}
    if isinstance(feature, kinds.Sequence):
        steps = [
            made_up(tfds, feature.feature, draw)
            for _ in range(feature._length or draw.integers(0, 4))
        ]
        if class_name == "Sequence" and isinstance(feature.feature, kinds.FeaturesDict):
            return {name: [step[name] for step in steps] for name in feature.feature.keys()}  # noqa: SIM118
        return steps
    if getattr(feature, "_optional", False) and draw.random() < 0.5:
        return None
    if class_name == "ClassLabel":
        return int(draw.integers(3))
    if class_name == "BBoxFeature":
        return kinds.BBox(*sorted(draw.random(4)))
    shape = [draw.integers(1, 4) if size is None else size for size in feature.shape]
    dtype = np.dtype(feature.np_dtype)
    if dtype.hasobject:
        words = np.array([b"w%d\0" % n for n in draw.integers(99, size=shape).ravel()], object)
        return words.reshape(shape) if shape else words[0]
    if dtype.kind in "iu":
        return draw.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return np.asarray(draw.normal(size=shape).clip(0, None)).astype(dtype)


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    import tensorflow_datasets as tfds

    features, draw = every_feature(tfds), np.random.default_rng(0)

    class Zoo(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, _):
            return {
                "train": self._generate_examples(0, 103),
                "test": self._generate_examples(1000, 10),
            }

        def _generate_examples(self, first, count):
            for number in range(first, first + count):
                yield number, made_up(tfds, features, draw) | {"id": number}

    zoo = Zoo(data_dir=tmp_path_factory.mktemp("tfds"))
    zoo.download_and_prepare(
        download_config=tfds.download.DownloadConfig(num_shards=4, try_download_gcs=False)
    )
    return zoo


def flattened(value, name=""):
    """One of TFDS's examples as (dtype, nested lists) by name. Steps are gathered by feature."""
    import tensorflow as tf

    if isinstance(value, dict):
        inside = (flattened(part, f"{name}/{key}" if name else key) for key, part in value.items())
        return {key: part for parts in inside for key, part in parts.items()}
    if isinstance(value, tf.data.Dataset):
        steps = [flattened(step, name) for step in value]
        return (
            {key: (steps[0][key][0], [step[key][1] for step in steps]) for key in steps[0]}
            if steps
            else {}
        )
    ragged = isinstance(value, tf.RaggedTensor)
    return {
        name: (
            value.dtype.name,
            value.to_list() if ragged else np.asarray(value.numpy(), object).tolist(),
        )
    }


def dtype_of(tensor):
    return np.asarray(getattr(tensor, "flat_values", tensor)).dtype.name.replace("object", "string")


# TFDS can write these and cannot read them back, so a quick test checks their values.
UNREADABLE_BY_TFDS = ("three_rows", "nested_shapes")


def test_every_value_equals_tfdss(builder):
    import tensorflow_datasets as tfds

    skip = tfds.decode.SkipDecoding()
    encoded = {
        "image": skip,
        "mask": skip,
        "video": skip,
        "steps": {"observation": {"image": skip}},
    }
    wanted = {name: True for name in builder.info.features.keys() if name not in UNREADABLE_BY_TFDS}  # noqa: SIM118
    theirs = builder.as_dataset("train", decoders=tfds.decode.PartialDecoding(wanted, encoded))
    rows = {row["id"][1]: row for row in map(flattened, theirs)}
    dataset = TFRecordDataset.from_tfds(builder.data_dir, batch_size=25, exclude=UNREADABLE_BY_TFDS)
    for batch in dataset:
        lists = exparse.to_list(batch)
        for row, number in enumerate(lists["id"]):
            expected = rows.pop(number)
            for name, tensor in batch.items():
                if name in expected:
                    assert (dtype_of(tensor), lists[name][row]) == expected.pop(name), name
                else:
                    assert name.startswith("steps/") and lists[name][row] == []
            assert not expected
    assert not rows
    assert isinstance(batch["steps/is_last"], exparse.RaggedTensor)
    assert batch["three"].shape == (3, 3, 2) and batch["steps/depth"].flat_values.shape[1:] == (
        2,
        2,
    )


SPLITS = """test all train[:10%] train[25%:75%] train[-33%:] train[:0.5%] train[50%:] test[:25%]
    train[7:60] train[:-100] train[-3:]+test[2:4] train[:5]+train[3:9] train[1shard]
    train[1shard:3shard] train[:-1shard]"""


@pytest.mark.parametrize("split", SPLITS.split())
def test_each_slices_records_equal_tfdss(builder, split):
    import tensorflow_datasets as tfds

    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    theirs = builder.as_dataset(
        split, read_config=in_order, decoders=tfds.decode.PartialDecoding({"id"})
    )
    expected = [int(row["id"]) for row in theirs]

    def read(**options):
        dataset = TFRecordDataset.from_tfds(
            builder.data_dir, split, include=["id"], batch_size=4, **options
        )
        length, batches = len(dataset), [batch["id"].tolist() for batch in dataset]
        assert length == len(batches)
        return [number for batch in batches for number in batch]

    assert read() == expected
    parts = [read(shard=(i, 5), shuffle_buffer=9) for i in range(5)]
    assert sorted(number for part in parts for number in part) == sorted(expected)


def test_features_json_is_a_config_and_the_folder_is_not_plain_files(builder):
    folder = builder.data_dir
    assert run("check", f"{folder}/features.json", f"{folder}/*-train.tfrecord*").stdout.count(
        "\n103 of 103 records parse\n"
    )
    for pattern in (folder, f"{folder}/*", f"file://{folder}"):
        with pytest.raises(exparse.Error, match="from_tfds"):
            TFRecordDataset(pattern, exparse.Config.load(f"{folder}/features.json"), batch_size=1)


def test_the_older_form_of_features_json_means_the_same(builder, tmp_path):
    (tmp_path / "features.json").write_text(json.dumps(builder.info.features.to_json()))
    older, newer = (
        exparse.Config.load(f"{folder}/features.json") for folder in (tmp_path, builder.data_dir)
    )
    assert older.message == newer.message


def test_no_tensorflow_is_imported(builder, tmp_path):
    shutil.copytree(builder.data_dir, tmp_path / "moved")
    program = f"""
import sys, exparse
dataset = exparse.TFRecordDataset.from_tfds("file://{tmp_path}/moved", "all", batch_size=9)
print(sum(batch.num_rows for batch in dataset))
assert not {{"tensorflow", "tensorflow_datasets", "jax"}} & sys.modules.keys()
"""
    assert sh(sys.executable, "-c", program) == "113\n"


def test_the_manuals_decoder_gives_tensorflows_pixels(builder):
    import simplejpeg
    import tensorflow as tf

    (batch,) = TFRecordDataset.from_tfds(builder.data_dir, include="image", batch_size=200)
    for data in batch["image"]:
        assert (
            simplejpeg.decode_jpeg(data, fastdct=True) == tf.io.decode_image(data).numpy()
        ).all()
