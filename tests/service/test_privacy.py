"""What one client, or anyone at the HTTP port, can learn of another's data."""

import json

import pytest

import exparse
from exparse import FixedLenFeature
from harness import eventually, example, http_get


@pytest.mark.parametrize("options", [{}, {"value_statistics": False}])
def test_a_range_counts_and_reveals_nothing_else(serve, tmp_path, options):
    features = {
        "age": FixedLenFeature([], "int64", value_range=(0, 120)),
        "salary": FixedLenFeature([], "int64"),
    }
    config = exparse.Config(features, **options)
    assert not config.message.value_statistics
    config.save(tmp_path / "people.json")
    server = serve("--config-dir", tmp_path)
    server.client().parse_example([example(age=[150], salary=[987654])] * 500, "people")
    assert server.metric("exparse_feature_out_of_range_total", feature="age") == 500
    shown = "".join(
        http_get(server.http + path)[1] for path in ("/", "/config?name=people", "/metrics")
    )
    assert "987654" not in shown.replace(",", "")
    assert "exparse_feature_recent_mean{" not in shown


def test_a_clients_config_is_shown_only_by_its_short_id(serve):
    server = serve()
    config = {"w": exparse.VarLenFeature("string", vocabulary=["SECRET"])}
    full = server.client().parse_example([example(w=[b"x"])], config).config_id
    with pytest.raises(exparse.InvalidRecordError):
        server.client().parse_example([example(w=[1])], config)
    other = server.client()
    [listed] = eventually(other.list_configs)
    assert full.startswith(listed.id)
    assert len(listed.id) < len(full) / 2
    with pytest.raises(exparse.Error):
        other.get_config(listed.id)
    pages = [
        http_get(server.http + path)[1] for path in ("/", f"/config?id={listed.id}", "/metrics")
    ]
    server.stop()
    assert full not in json.dumps(pages) + server.log_text()
