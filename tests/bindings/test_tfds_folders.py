"""TFDS folders that are written here by hand, for what TFDS itself cannot show."""

import json
import zlib

import numpy as np
import pytest

import exparse
from exparse import TFRecordDataset
from harness import example

MODULE = "tensorflow_datasets.core.features."


def tensor(dims, dtype="int16", encoding="none"):
    settings = {"shape": {"dimensions": list(map(str, dims))}, "dtype": dtype, "encoding": encoding}
    return {"pythonClassName": MODULE + "tensor_feature.Tensor", "tensor": settings}


def sequence(feature, length=-1):
    settings = {"feature": feature, "length": str(length)}
    return {"pythonClassName": MODULE + "sequence_feature.Sequence", "sequence": settings}


def members(**features):
    name = MODULE + "features_dict.FeaturesDict"
    return {"pythonClassName": name, "featuresDict": {"features": features}}


def write(folder, features, records, **info):
    splits = [{"name": "train", "shardLengths": [str(len(records))]}]
    (folder / "features.json").write_text("\ufeff" + json.dumps(features, indent=1), newline="\r\n")
    (folder / "dataset_info.json").write_text(json.dumps({"name": "zoo", "splits": splits} | info))
    exparse.write_tfrecord(folder / "zoo-train.tfrecord@1", records)
    return folder


def read(folder, *split, **options):
    return exparse.to_list(
        next(iter(TFRecordDataset.from_tfds(folder, *split, batch_size=9, **options)))
    )


def packed(*numbers):
    return zlib.compress(np.array(numbers, "<i2").tobytes())


def test_sequences_of_tensors_whose_sizes_vary(tmp_path):
    features = members(
        rows=sequence(tensor([-1], encoding="zlib"), 3),
        grids=sequence(sequence(tensor([-1, -1], encoding="zlib"))),
        fixed=sequence(sequence(tensor([]), 2), 1),
    )
    record = {
        "rows": [packed(1, 2), packed(), packed(3)],
        "grids/value/ragged_flat_values": [packed(1, 2, 3, 4), packed()],
        "grids/value/ragged_row_lengths_0": [0, 2],
        "grids/shape/ragged_flat_values": [2, 2, 3, 0],
        "fixed/ragged_flat_values": [5, 6],
    }
    assert read(write(tmp_path, features, [example(record)])) == {
        "fixed": [[[5, 6]]],
        "grids": [[[], [[[1, 2], [3, 4]], [[], [], []]]]],
        "rows": [[[1, 2], [], [3]]],
    }


def test_the_oldest_form_of_features_json(tmp_path):
    def old(name, content):
        return {"type": MODULE + name, "content": content}

    steps = {"feature": old("feature.Tensor", {"shape": [2], "dtype": "bool"}), "length": None}
    content = {"label": old("class_label_feature.ClassLabel", {"num_classes": 3})}
    content["steps"] = old("sequence_feature.Sequence", steps)
    write(tmp_path, old("features_dict.FeaturesDict", content), [example(label=[2], steps=[1, 0])])
    assert read(tmp_path) == {"label": [2], "steps": [[[True, False]]]}


UNREADABLE = {
    "mine.Mesh": {"pythonClassName": "mine.Mesh", "jsonFeature": {"json": "{}"}},
    "bfloat16": tensor([], "bfloat16", "bytes"),
    "does not store its length": sequence(tensor([0])),
    "does not store its shape": sequence(tensor([-1])),
}


@pytest.mark.parametrize(("cause", "feature"), UNREADABLE.items(), ids=list(UNREADABLE))
def test_another_kind_of_feature_is_refused_by_name_and_can_be_left_out(tmp_path, cause, feature):
    write(
        tmp_path,
        members(a=members(odd=feature, x=tensor([])), b=tensor([])),
        [example({"a/x": [1], "b": [2]})],
    )
    with pytest.raises(exparse.InvalidSpecError, match=f'"a/odd".*{cause}.*exclude'):
        read(tmp_path)
    assert read(tmp_path, exclude=["a/odd"]) == {"a/x": [1], "b": [2]}
    assert read(tmp_path, include=["a"], exclude="a/odd") == {"a/x": [1]}
    assert read(tmp_path, include=["b"]) == read(tmp_path, exclude=["a"]) == {"b": [2]}
    with pytest.raises(exparse.InvalidSpecError, match='no feature "c"'):
        read(tmp_path, include=["b", "c"])


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ("test", "has only train"),
        ("train[:9]", "outside its 2 records"),
        ("train[1]", "no colon"),
        ("train[1:1]", "has no records"),
        ("train[", "not like"),
        ("train[1shard:5%]", "different units"),
    ],
)
def test_a_split_that_cannot_be_read(tmp_path, split, cause):
    write(tmp_path, members(x=tensor([])), [example(x=[1])] * 2)
    with pytest.raises((ValueError, exparse.NoFilesError), match=cause):
        read(tmp_path, split)


def test_a_folder_that_cannot_be_read(tmp_path):
    with pytest.raises(
        exparse.NoFilesError, match=r"has no dataset_info\.json; give the folder of one version"
    ):
        read(tmp_path)
    write(tmp_path, members(x=tensor([])), [example(x=[1])], fileFormat="array_record")
    with pytest.raises(exparse.TFRecordError, match="the files are array_record"):
        read(tmp_path)
    with pytest.raises(exparse.Error, match=r"TFDS folder.*from_tfds"):
        exparse.read_arrow(tmp_path)


def test_a_template_of_the_files_names(tmp_path):
    splits = [
        {"name": "train", "shardLengths": ["1"], "filepathTemplate": "{SPLIT}/{SHARD_INDEX}.bin"}
    ]
    write(tmp_path, members(x=tensor([])), [example(x=[1])], splits=splits)
    (tmp_path / "train").mkdir()
    (tmp_path / "zoo-train.tfrecord-00000-of-00001").rename(tmp_path / "train/00000.bin")
    assert read(tmp_path) == {"x": [1]}


def test_only_the_shards_of_the_slice_need_be_there(tmp_path):
    splits = [{"name": "train", "shardLengths": ["2", "2", "2"]}]
    write(tmp_path, members(x=tensor([])), [example(x=[3]), example(x=[4])], splits=splits)
    shard = "zoo-train.tfrecord-0000{}-of-0000{}"
    (tmp_path / shard.format(0, 1)).rename(tmp_path / shard.format(1, 3))
    assert read(tmp_path, "train[1shard]") == read(tmp_path, "train[2:4]") == {"x": [3, 4]}
    with pytest.raises(exparse.NoFilesError, match="00002-of-00003"):
        read(tmp_path, "train[3:5]")


def test_an_old_folder_is_told_its_remedy(tmp_path):
    write(tmp_path, members(x=tensor([])), [], splits=[{"name": "train", "numShards": "1"}])
    with pytest.raises(exparse.TFRecordError, match="no shardLengths for train"):
        read(tmp_path)
    with pytest.raises(TypeError, match="split must be a string"):
        read(tmp_path, ["train"])
    (tmp_path / "features.json").unlink()
    with pytest.raises(exparse.NoFilesError, match="pass specs as features"):
        read(tmp_path)
