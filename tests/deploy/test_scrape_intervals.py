"""The alerts and the dashboard under promtool, at fast and slow scrapes."""

import json
import re

import pytest

from harness import sh
from monitoring import PANELS, RULES

pytestmark = pytest.mark.integration

FAULT, END = 30 * 60, 60 * 60
# Real scrapes do not fall on evaluations, where a window would hold one sample more.
STEP = PHASE = 5


def counter(before, after=None):
    """A counter with these rates a second, before and after the fault."""
    after = before if after is None else after
    return lambda t: before * min(t, FAULT) + after * max(t - FAULT, 0)


def step(before, after):
    return lambda t: before if t < FAULT else after


EXAMPLES = 'exparse_examples_total{config="c"}'
MISSING = 'exparse_feature_missing_total{config="c",feature="f"}'
ITEM_MISSING = 'exparse_feature_missing_total{config="c",feature="g",section="item"}'
KEYS = 'exparse_features_per_example_sum{config="c"}'
MISMATCHES = 'exparse_feature_mismatches_total{config="c",feature="f",reason="dtype"}'
NAN = 'exparse_feature_nan_total{config="c",feature="f"}'
INFINITE = 'exparse_feature_infinite_total{config="c",feature="f"}'
ERRORS = 'exparse_record_errors_total{config="c",reason="malformed"}'
REFUSALS = 'exparse_refusals_total{limit="max-streams"}'
EMPTY = 'exparse_feature_empty_total{config="c",feature="f"}'
VALUES = 'exparse_feature_values_total{config="c",feature="f"}'
UNKNOWN = 'exparse_feature_out_of_vocabulary_total{config="c",feature="f"}'
OUT_OF_RANGE = 'exparse_feature_out_of_range_total{config="c",feature="f"}'
DRIFTED = 'exparse_feature_drifted{config="c",feature="f"}'
WINDOW = 'exparse_drift_window_records{config="c"}'
NEW_KEY = 'exparse_new_key_share{config="c",key="k"}'
BROKEN = 'exparse_feature_broken{config="c",feature="f"}'
FAILED = 'exparse_batches_total{config="c",code="INVALID_ARGUMENT"}'
QUICK = 'exparse_batch_duration_seconds_bucket{config="c",le="0.25"}'
VERSION = 'exparse_config_info{config="c",id="%s"}'
UP = 'up{job="default/exparse"}'
HEALTHY = {
    EXAMPLES: counter(100),
    'exparse_items_total{config="c"}': counter(2000),
    MISSING: counter(1),
    ITEM_MISSING: counter(100),
    KEYS: counter(4000),
    VALUES: counter(300),
    UNKNOWN: counter(15),
    WINDOW: step(3000, 3000),
    UP: step(1, 1),
    'exparse_batches_total{config="c",code="OK"}': counter(10),
    FAILED: counter(0.1),
    QUICK: counter(10),
    QUICK.replace("0.25", "1"): counter(10),
    QUICK.replace("0.25", "+Inf"): counter(10),
    VERSION % "a": step(1, 1),
    BROKEN: counter(0),
    "exparse_build_info": step(1, 1),
    **dict.fromkeys(
        [MISMATCHES, NAN, INFINITE, ERRORS, REFUSALS, "exparse_broken_config_files"], counter(0)
    ),
    **dict.fromkeys([EMPTY, OUT_OF_RANGE, DRIFTED, "exparse_broken_baseline_files"], counter(0)),
}
# The series that goes wrong, the one alert that must fire, and within how many minutes.
FAULTS = {
    "missing": (MISSING, counter(1, 100), "ExparseFeatureMissingJumped", 3),
    "missing from items": (ITEM_MISSING, counter(100, 2000), "ExparseFeatureMissingJumped", 3),
    "missing in 15%": (MISSING, counter(0, 15), "ExparseFeatureMissingJumped", 4),
    "empty": (EMPTY, counter(0, 30), "ExparseFeatureMissingJumped", 3),
    "unknown words": (UNKNOWN, counter(15, 150), "ExparseFeatureUnknownWords", 3),
    "one value out of range": (OUT_OF_RANGE, step(0, 1), "ExparseFeatureOutOfRange", 3),
    "drift": (DRIFTED, step(0, 1), "ExparseFeatureDrifted", 2),
    "broken": (BROKEN, step(0, 1), "ExparseFeatureBroken", 2),
    "every second batch fails": (FAILED, counter(0.1, 10), "ExparseBatchesFailing", 5),
    "slow batches": (QUICK, counter(10, 9), "ExparseBatchesSlow", 8),
    "two versions": (VERSION % "b", step(None, 1), "ExparseReplicasDisagree", 17),
    "new key": (NEW_KEY, step(None, 0.5), "ExparseNewKey", 2),
    "broken baseline": ("exparse_broken_baseline_files", step(0, 1), "ExparseBaselineBroken", 3),
    "fewer keys": (KEYS, counter(4000, 2000), "ExparseFeaturesPerExampleDropped", 3),
    "one mismatch": (MISMATCHES, step(0, 1), "ExparseFeatureMismatch", 3),
    "one NaN": (NAN, step(0, 1), "ExparseFeatureNotFinite", 3),
    "one infinity": (INFINITE, step(0, 1), "ExparseFeatureNotFinite", 3),
    "refused records": (ERRORS, counter(0, 10), "ExparseRecordsRefused", 3),
    "a burst of refused records": (ERRORS, step(0, 1000), "ExparseRecordsRefused", 3),
    "refused requests": (REFUSALS, counter(0, 1), "ExparseRequestsRefused", 7),
    "broken file": ("exparse_broken_config_files", step(0, 1), "ExparseConfigReloadFailed", 3),
    "unreachable": (UP, step(1, 0), "ExparseScrapeFailing", 7),
}
INTERVALS = pytest.mark.parametrize(
    ("scrape", "evaluation"), [(15, 15), (30, 30), (60, 15), (60, 60)]
)


def samples(value, scrape, end):
    """In promtool's notation. A value of None is a target that is not there."""
    words = []
    for t in range(0, end, STEP):
        if t % scrape != PHASE:
            words.append("_")
        else:
            words.append("stale" if value(t) is None else str(value(t)))
    return " ".join(words)


@pytest.fixture
def expect(tmp_path):
    """Requires each query, at its time, to give exactly these values by their labels."""

    def check(series, queries, scrape, evaluation=60, end=END):
        inputs = [{"series": name, "values": samples(f, scrape, end)} for name, f in series.items()]
        checks = [
            {
                "expr": query,
                "eval_time": f"{seconds}s",
                "exp_samples": [{"labels": k, "value": v} for k, v in values.items()],
            }
            for query, seconds, values in queries
        ]
        suite = {
            "rule_files": [str(RULES)],
            "evaluation_interval": f"{evaluation}s",
            "tests": [{"interval": f"{STEP}s", "input_series": inputs, "promql_expr_test": checks}],
        }
        (tmp_path / "suite.yaml").write_text(json.dumps(suite))
        assert "SUCCESS" in sh("promtool", "test", "rules", tmp_path / "suite.yaml")

    return check


def fired_by(seconds, *alerts):
    query = 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))'
    return query, seconds, {f'{{alertname="{alert}"}}': 1 for alert in alerts}


@INTERVALS
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fires_its_alert_alone(expect, fault, scrape, evaluation):
    name, value, alert, minutes = FAULTS[fault]
    queries = [fired_by(FAULT - 60), fired_by(FAULT + 60 * minutes, alert)]
    expect(HEALTHY | {name: value}, queries, scrape, evaluation)


def firing_at(seconds, *alerts):
    query = 'group by (alertname) (ALERTS{alertstate="firing"})'
    return query, seconds, {f'{{alertname="{alert}"}}': 1 for alert in alerts}


@pytest.mark.parametrize("fault", ["missing in 15%", "unknown words", "fewer keys"])
def test_an_alert_lasts_as_long_as_its_fault(expect, fault):
    name, value, alert, _ = FAULTS[fault]
    mended = FAULT + 9 * 3600
    series = HEALTHY | {name: lambda t: value(min(t, mended)) + value(1) * max(t - mended, 0)}
    queries = [firing_at(FAULT + 1800 * halves, alert) for halves in range(1, 19)]
    expect(series, [*queries, firing_at(mended + 240)], scrape=60, end=mended + 300)


def test_a_change_from_absent_to_empty_fires(expect):
    series = HEALTHY | {MISSING: counter(30, 0), EMPTY: counter(0, 30)}
    query = 'group by (state) (ALERTS{alertstate="firing"})'
    expect(series, [(query, FAULT + 180, {'{state="empty"}': 1})], scrape=15)


def replicas(series, restart):
    """Two of them, where the second is down for a minute and then counts from zero."""

    def restarted(name, value):
        is_counter = re.match(r"\w+_(total|sum)\b", name)

        def again(t):
            if restart <= t < restart + 60:
                return None
            if t < restart:
                return value(t)
            return value(t) - value(restart + 60) if is_counter else value(t)

        return again

    def at(name, instance):
        return (
            name.replace("{", f'{{instance="{instance}",')
            if "{" in name
            else f'{name}{{instance="{instance}"}}'
        )

    return {at(name, "a"): value for name, value in series.items()} | {
        at(name, "b"): restarted(name, value) for name, value in series.items()
    }


@INTERVALS
@pytest.mark.parametrize(
    ("name", "value", "alert"),
    [
        *(FAULTS[fault][:3] for fault in ("missing in 15%", "empty", "unknown words", "drift")),
        (OUT_OF_RANGE, counter(0, 1), "ExparseFeatureOutOfRange"),
    ],
)
def test_a_restart_neither_raises_nor_ends_an_alert(expect, name, value, alert, scrape, evaluation):
    expect(replicas(HEALTHY, FAULT), [fired_by(END - 60)], scrape, evaluation)
    queries = [firing_at(FAULT + 60 * minutes, alert) for minutes in range(5, 20)]
    expect(replicas(HEALTHY | {name: value}, FAULT + 600), queries, scrape, evaluation)


@INTERVALS
def test_drift_outlasts_the_restart_of_the_only_replica(expect, scrape, evaluation):
    def judging(value):
        return lambda t: 0 if FAULT + 300 <= t < FAULT + 420 else value(t)

    series = HEALTHY | {DRIFTED: judging(step(0, 1)), WINDOW: judging(HEALTHY[WINDOW])}
    queries = [firing_at(FAULT + 60 * minutes, "ExparseFeatureDrifted") for minutes in range(2, 12)]
    expect(series, queries, scrape, evaluation)


def test_every_alert_is_tried_at_each_interval():
    tried = {alert for _, _, alert, _ in FAULTS.values()} | {"ExparseScrapeTooSlow"}
    assert tried == set(re.findall(r"- alert: (\w+)", RULES.read_text()))


@pytest.mark.parametrize("scrape", [90, 120, 300, 600])
@pytest.mark.parametrize("evaluation", [15, 60])
def test_a_slow_scrape_is_reported(expect, scrape, evaluation):
    expect(HEALTHY, [fired_by(22 * 60, "ExparseScrapeTooSlow")], scrape, evaluation)


@INTERVALS
@pytest.mark.parametrize("minutes", [2, 7, 20])
def test_a_replica_that_comes_and_goes_leaves_no_trace(expect, minutes, scrape, evaluation):
    def while_alive(value):
        return lambda t: value(t - FAULT) if 0 <= t - FAULT < 60 * minutes else None

    replica = {
        'exparse_build_info{instance="b"}': while_alive(step(1, 1)),
        'exparse_examples_total{config="c",instance="b"}': while_alive(counter(100)),
        'exparse_features_per_example_sum{config="c",instance="b"}': while_alive(counter(4000)),
    }
    rate = "round(config:exparse_examples:rate1m)", FAULT + 60 * minutes + 120
    expect(
        HEALTHY | replica, [fired_by(END - 60), (*rate, {'{config="c"}': 100})], scrape, evaluation
    )


def as_grafana_sends(target):
    """With the data source's scrape interval left at its default, 15 seconds."""
    number, unit = re.fullmatch(r"(\d+)([sm])", target.get("interval", "15s")).groups()
    window = f"{4 * int(number)}{unit}"
    variables = {"config": ".*", "feature": ".*", "offset": "10m", "__rate_interval": window}
    return re.sub(r"\$(\w+)", lambda found: variables[found[1]], target["expr"])


@pytest.mark.parametrize("scrape", [15, 60])
def test_every_panel_has_data(expect, scrape):
    queries = [as_grafana_sends(target) for panel in PANELS for target in panel.get("targets", [])]
    series = {
        f'{name}{{config="c",feature="f",le="{bound}"}}': (
            step(1, 1) if name.endswith(("_drifted", "_broken")) else counter(1)
        )
        for name in re.findall(r"\b(?:exparse|process)_\w+", " ".join(queries))
        for bound in ("1", "+Inf")
    }
    expect(series, [(f"group({query})", FAULT, {"{}": 1}) for query in queries], scrape)


def test_the_mean_weighs_each_replica_by_its_values(expect):
    [change] = (panel["targets"][0] for panel in PANELS if "the mean" in panel["title"])
    labels = '{{config="c",feature="f",instance="{}"}}'.format
    series = {
        "exparse_feature_recent_values" + labels("a"): step(100, 300),
        "exparse_feature_recent_mean" + labels("a"): step(1, 2),
        "exparse_feature_recent_values" + labels("b"): step(100, 100),
        "exparse_feature_recent_mean" + labels("b"): step(1, 10),
        "exparse_feature_recent_values" + labels("too few for a mean"): step(5, 5),
    }
    expect(series, [(as_grafana_sends(change), FAULT + 120, {'{config="c",feature="f"}': 3})], 15)
