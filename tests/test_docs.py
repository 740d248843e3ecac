"""Runs the manual's examples, and checks that its references are whole."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from google.protobuf import text_format

import exparse
from drifting import make_baseline
from harness import BUILD, ID, LOAD, ROOT, eventually, ranking_list, run, sh

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*/*.md"))]
# Each of these is one story, whose blocks run in order.
WALK_THROUGHS = {ROOT / f"docs/guides/{name}.md" for name in ("migrating", "tables", "jax", "tfds")}


def pages_with(fence):
    # grpcurl is not among the tools of `make test`.
    return [
        pytest.param(
            page, id=page.name, marks=[pytest.mark.integration] * ("$ grpcurl" in page.read_text())
        )
        for page in PAGES
        if blocks(page, fence) and page not in WALK_THROUGHS
    ]


def blocks(page, fence):
    return re.findall(rf"^```(?:{fence})\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


def assert_runs(program, folder):
    """What a comment after `print` shows must be among the lines that are printed."""
    printed = sh(sys.executable, "-c", program, cwd=folder).splitlines()
    assert set(re.findall(r"^ *print\(.*?\)  # (.*)", program, re.M)) <= set(printed)


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(page, server, folder):
    program = "\n".join(blocks(page, "python")).replace("unix:/tmp/exparse.sock", server.target)
    assert_runs(program, folder)


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.cluster)])
def test_files_as_tables(whole, folder, monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    program = "\n".join(blocks(ROOT / "docs/guides/tables.md", "python"))
    assert_runs(program if whole else program.partition("import exparse.ray")[0], folder)


@pytest.mark.training
def test_jax_and_grain(folder):
    assert_runs("\n".join(blocks(ROOT / "docs/guides/jax.md", "python")), folder)


@pytest.mark.training
def test_a_tfds_folder(folder):
    import numpy as np
    import tensorflow_datasets as tfds

    image = tfds.features.Image(shape=(16, 16, 3), encoding_format="jpeg")
    action = tfds.features.Tensor(shape=(7,), dtype=np.float64, encoding="zlib")
    steps = tfds.features.Dataset(
        {"observation": {"image": image}, "action": action, "is_last": np.bool_}
    )
    step = {"observation": {"image": np.zeros((16, 16, 3), np.uint8)}, "action": np.ones(7)}
    episodes = [
        (n, {"task": "push", "steps": [step | {"is_last": i == n} for i in range(n + 1)]})
        for n in range(8)
    ]

    class Robot(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = tfds.features.FeaturesDict({"task": tfds.features.Text(), "steps": steps})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from episodes

    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    Robot(data_dir=folder / "tensorflow_datasets").download_and_prepare(download_config=offline)
    assert_runs("\n".join(blocks(ROOT / "docs/guides/tfds.md", "python")), folder)


@pytest.mark.torch
def test_mixing_with_torchdata(folder):
    exparse.write_tfrecord(folder / "clicks@4", exparse.encode_examples({"ad": [0] * 9000}))
    exparse.write_tfrecord(folder / "ads@2", exparse.encode_examples({"ad": [1] * 100}))
    (recipe,) = (
        block for block in blocks(ROOT / "docs/guides/training.md", "py") if "nodes" in block
    )
    program = f"""
import exparse, numpy
features = {{"ad": exparse.FixedLenFeature([], "int64")}}
{recipe}
for epoch in range(2):
    ads = numpy.concatenate([batch["ad"] for batch in loader])
    assert 0.23 < ads.mean() < 0.27 and (ads == 0).sum() > 8700, (ads.mean(), len(ads))
"""
    sh(sys.executable, "-c", program, cwd=folder)


def shell(command, folder):
    path = f"{BUILD}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path}
    return subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)


def assert_prints(block, folder):
    command, expected = block.removeprefix("$ ").split("\n", 1)
    done = shell(command, folder)
    assert (done.returncode, done.stdout + done.stderr) == (0, expected)


@pytest.mark.parametrize("page", pages_with("console"))
def test_console_examples(page, server, folder):
    for block in blocks(page, "console"):
        assert_prints(block.replace("127.0.0.1:50051", server.tcp), folder)


@pytest.mark.tensorflow
def test_moving_off_tensorflow_serving(folder):
    page = ROOT / "docs/guides/migrating.md"
    assert shell(*blocks(page, "sh"), folder).returncode == 0
    command, expected = blocks(page, "console")[0].removeprefix("$ ").split("\n", 1)
    assert shell(command, folder).stdout == expected
    check = """
import sys
assert "tensorflow" not in sys.modules and "tf2onnx" not in sys.modules
import tensorflow as tf
model = tf.saved_model.load("model")
before = model.signatures["serving_default"](tf.constant(records))["score"].numpy()
assert abs(score - before).max() < 1e-5 < before.std()
"""
    sh(sys.executable, "-c", blocks(page, "python")[0] + check, cwd=folder)


@pytest.mark.parametrize("page", pages_with("json|textproto"))
def test_config_examples(page, tmp_path):
    for block in blocks(page, "json|textproto"):
        (tmp_path / "config").write_text(block)
        (tmp_path / "cities.txt").write_text("Oslo\n")
        assert run("check", tmp_path / "config").stderr == ""


def test_onnx_example(server, tmp_path):
    sh(LOAD, "generate", "clicks", tmp_path)
    printed = sh(
        sys.executable, ROOT / "examples/onnx_model.py", server.target, tmp_path / "clicks.tfrecord"
    )
    assert (
        len({probability for probability in map(float, printed.split()) if 0 < probability < 1})
        == 8
    )


def test_onnx_example_knows_its_strings(server):
    files = [ROOT / "examples/onnx_model.py", server.target, ROOT / "examples/sample.tfrecord"]
    # The sigmoids of news and sport, of music, and of no tags.
    assert list(map(float, sh(sys.executable, *files).split())) == pytest.approx(
        [0.8176, 0.2689, 0.5], abs=1e-4
    )


def test_the_python_reference_is_up_to_date_and_describes_every_public_name():
    page = (ROOT / "docs/reference/python.md").read_text()
    assert page == sh(sys.executable, ROOT / "scripts/api_reference.py"), "run `make reference`"
    described = re.findall(r"^### (\S+)\n\n(?:`exparse\..*\n\n)?(?!`exparse\.|#|\n)", page, re.M)
    assert {*exparse.__all__, *exparse._MODULES} - set(described) == set()


def test_every_config_field_has_a_row_whose_example_sets_it(tmp_path):
    table = (ROOT / "docs/reference/configs.md").read_text().split("## Fields")[1].split("\n## ")[0]
    (tmp_path / "cities.txt").write_text("Oslo\n")
    empty = type(exparse.Config(ID).message)
    covered = set()
    for path, text in re.findall(r"^\| `(\S+)` \|.*\| `(.*)` \|$", table, re.M):
        if re.match(r"(name|dtype|hash_buckets):", text):
            name = "" if text.startswith("name") else 'name: "x" '
            text = f"features {{ {name}{text} }}"
        (tmp_path / "config").write_text(text)
        assert run("check", tmp_path / "config").stderr == "", path
        message = text_format.Parse(text, empty())
        if path not in message.DESCRIPTOR.fields_by_name:
            [message] = [*message.features, *message.feature_lists]
        for part in path.split("."):
            [(field, value)] = (one for one in message.ListFields() if one[0].name == part)
            covered.add(field.full_name)
            message = value[0] if part == "partitions" else value
    messages = empty.DESCRIPTOR.file.message_types_by_name.values()
    assert covered == {field.full_name for message in messages for field in message.fields}


def test_every_flag_is_documented():
    flags = set(re.findall(r"--[a-z][a-z-]+", run("serve", "--help").stdout)) - {"--help"}
    assert flags == set(
        re.findall(
            r"(?:^\| |, )`(--[a-z-]+)`(?=.*\|$)",
            (ROOT / "docs/reference/operations.md").read_text(),
            re.M,
        )
    )


def test_every_metric_is_documented(serve, tmp_path):
    features = {
        "x": exparse.VarLenFeature("float32", value_range=(0, 1)),
        "y": exparse.VarLenFeature("string", vocabulary=["a"]),
    }
    make_baseline(
        tmp_path,
        exparse.Config(item_features=features, value_statistics=True),
        [ranking_list({}, [{"x": [0.5]}])],
    )
    server = serve("--config-dir", tmp_path)
    server.client().parse_example_list(
        [ranking_list({"new": [1]}, [{"x": [0.5, 1.0]}])] * 200, "shop"
    )
    eventually(lambda: server.metric("exparse_new_key_share"))
    exparse.Config(features).save(tmp_path / "other.json")
    eventually(lambda: server.metric("exparse_config_info", config="other"))
    exparse.Config(item_features=features).save(tmp_path / "other.json")
    eventually(lambda: "exparse_replaced_config_idle_seconds{" in server.scrape())
    documented = re.findall(
        r"`((?:exparse|process)_\w+)`", (ROOT / "docs/reference/metrics.md").read_text()
    )
    assert set(re.findall(r"^# TYPE (\w+)", server.scrape(), re.M)) == set(documented)


def test_the_readme_lists_every_page():
    linked = re.findall(r"^\| \[.*?\]\((.*?)\)", PAGES[0].read_text(), re.M)
    assert sorted(ROOT / path for path in linked) == PAGES[1:]


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *PAGES[1:]], ids=lambda page: page.name
)
def test_links(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert re.search(
                rf"^#+ {anchor.replace('-', '.')}$", target.read_text(), re.M | re.I
            ), anchor
