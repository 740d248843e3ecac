# For `promtool test rules`. In each case all is well for 10 minutes, and then it breaks.
rule_files: [rules.yaml]
evaluation_interval: 15s
tests:
  # Within a minute, and only the feature that broke, not one that is always sparse.
  - interval: 15s
    input_series:
      - series: exparse_examples_total{config="ranker"}
        values: 0+1500x80
      - series: exparse_feature_missing_total{config="ranker",feature="age"}
        values: 0+15x40 2100+1500x39
      - series: exparse_feature_missing_total{config="ranker",feature="rare"}
        values: 0+1200x80
    alert_rule_test:
      - {alertname: ExparseFeatureMissingJumped, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseFeatureMissingJumped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {config: ranker, feature: age, state: missing, severity: warning}
            exp_annotations:
              summary: age in ranker is missing far more than usual
              action: The model is being served defaults. Check the job that fills this feature.
              runbook_url: docs/reference/runbook.md#exparsefeaturemissingjumped

  # An item feature is measured against items.
  - interval: 15s
    input_series:
      - series: exparse_examples_total{config="ranker"}
        values: 0+1500x80
      - series: exparse_items_total{config="ranker"}
        values: 0+30000x80
      - series: exparse_feature_missing_total{config="ranker",feature="price",section="item"}
        values: 0+0x40 30000+30000x39
      - series: exparse_feature_missing_total{config="ranker",feature="brand",section="item"}
        values: 0+0x40 1500+1500x39
    alert_rule_test:
      - {alertname: ExparseFeatureMissingJumped, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseFeatureMissingJumped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {config: ranker, feature: price, section: item, state: missing, severity: warning}
            exp_annotations:
              summary: price in ranker is missing far more than usual
              action: The model is being served defaults. Check the job that fills this feature.
              runbook_url: docs/reference/runbook.md#exparsefeaturemissingjumped

  - interval: 15s
    input_series:
      - series: exparse_examples_total{config="ranker"}
        values: 0+1500x80
      - series: exparse_features_per_example_sum{config="ranker"}
        values: 0+60000x40 2430000+30000x39
    alert_rule_test:
      - {alertname: ExparseFeaturesPerExampleDropped, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseFeaturesPerExampleDropped
        eval_time: 13m
        exp_alerts:
          - exp_labels: {config: ranker, severity: warning}
            exp_annotations:
              summary: Records for ranker have far fewer features than usual
              action: A whole source of features may be down. See which ones the dashboard shows as missing.
              runbook_url: docs/reference/runbook.md#exparsefeaturesperexampledropped

  - interval: 15s
    input_series:
      - series: exparse_feature_mismatches_total{config="ranker",feature="age",reason="dtype"}
        values: 0+0x40 5+5x39
    alert_rule_test:
      - {alertname: ExparseFeatureMismatch, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseFeatureMismatch
        eval_time: 11m
        exp_alerts:
          - exp_labels: {config: ranker, feature: age, reason: dtype, severity: warning}
            exp_annotations:
              summary: Records for ranker are refused over age (dtype)
              action: The writer or the config has changed. The status page shows found against expected.
              runbook_url: docs/reference/runbook.md#exparsefeaturemismatch

  - interval: 15s
    input_series:
      - series: exparse_feature_nan_total{config="ranker",feature="ctr"}
        values: 0+0x40 5+5x39
      - series: exparse_feature_infinite_total{config="ranker",feature="ctr"}
        values: 0+0x80
    alert_rule_test:
      - {alertname: ExparseFeatureNotFinite, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseFeatureNotFinite
        eval_time: 11m
        exp_alerts:
          - exp_labels: {config: ranker, feature: ctr, severity: warning}
            exp_annotations:
              summary: ctr in ranker has NaN or infinite values
              action: Look for a division by zero or a null in the job that computes it.
              runbook_url: docs/reference/runbook.md#exparsefeaturenotfinite

  - interval: 15s
    input_series:
      - series: exparse_examples_total{config="ranker"}
        values: 0+1500x80
      - series: exparse_record_errors_total{config="ranker",reason="malformed"}
        values: 0+1x40 190+150x39
    alert_rule_test:
      - {alertname: ExparseRecordsRefused, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseRecordsRefused
        eval_time: 13m
        exp_alerts:
          - exp_labels: {config: ranker, severity: warning}
            exp_annotations:
              summary: Over 1% of the records for ranker are refused
              action: Read the recent errors on the status page, or run exparse check on a sample.
              runbook_url: docs/reference/runbook.md#exparserecordsrefused

  - interval: 15s
    input_series:
      - series: exparse_refusals_total{limit="memory-budget"}
        values: 0+0x40 5+5x39
    alert_rule_test:
      - {alertname: ExparseRequestsRefused, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseRequestsRefused
        eval_time: 17m
        exp_alerts:
          - exp_labels: {limit: memory-budget, severity: warning}
            exp_annotations:
              summary: Requests keep hitting the limit memory-budget
              action: For memory-budget or max-streams, add replicas. Otherwise send smaller batches or raise the flag.
              runbook_url: docs/reference/runbook.md#exparserequestsrefused

  - interval: 15s
    input_series:
      - series: exparse_broken_config_files
        values: 0+0x40 1+0x39
    alert_rule_test:
      - {alertname: ExparseConfigReloadFailed, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseConfigReloadFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A config file is broken, so its last good version is served, if there is one
              action: Mend the file that the log names. A pod that restarts now will lack the config, or fail to start.
              runbook_url: docs/reference/runbook.md#exparseconfigreloadfailed

  # One replica of two sees it, and it ends after 5 minutes.
  - interval: 15s
    input_series:
      - series: exparse_feature_drifted{config="ranker",feature="fare",instance="a"}
        values: 0+0x40 1+0x19 0+0x19
      - series: exparse_feature_drifted{config="ranker",feature="fare",instance="b"}
        values: 0+0x80
      - series: exparse_drift_window_records{config="ranker",instance="a"}
        values: 6000+0x80
    alert_rule_test:
      - {alertname: ExparseFeatureDrifted, eval_time: 10m, exp_alerts: []}
      - {alertname: ExparseFeatureDrifted, eval_time: 16m, exp_alerts: []}
      - alertname: ExparseFeatureDrifted
        eval_time: 11m
        exp_alerts:
          - exp_labels: {config: ranker, feature: fare, severity: info}
            exp_annotations:
              summary: fare in ranker no longer looks like the training data
              action: The status page gives the cause. If the change is meant, retrain and renew the baseline.
              runbook_url: docs/reference/runbook.md#exparsefeaturedrifted

  - interval: 15s
    input_series:
      - series: exparse_new_key_share{config="ranker",key="fare_v2"}
        values: _x41 1+0x39
    alert_rule_test:
      - {alertname: ExparseNewKey, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseNewKey
        eval_time: 11m
        exp_alerts:
          - exp_labels: {config: ranker, key: fare_v2, severity: info}
            exp_annotations:
              summary: Records for ranker have the key fare_v2, which the training data lacked
              action: If a feature has gone missing too, its writer has probably renamed it.
              runbook_url: docs/reference/runbook.md#exparsenewkey

  - interval: 15s
    input_series:
      - series: exparse_examples_total{config="ranker"}
        values: 0+1500x80
      - series: exparse_feature_values_total{config="ranker",feature="city"}
        values: 0+3000x80
      - series: exparse_feature_out_of_vocabulary_total{config="ranker",feature="city"}
        values: 0+30x40 4200+3000x39
    alert_rule_test:
      - {alertname: ExparseFeatureUnknownWords, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseFeatureUnknownWords
        eval_time: 11m
        exp_alerts:
          - exp_labels: {config: ranker, feature: city, severity: warning}
            exp_annotations:
              summary: city in ranker has far more unknown words than usual
              action: Its writer spells them another way, or the vocabulary is out of date. Look with exparse show.
              runbook_url: docs/reference/runbook.md#exparsefeatureunknownwords

  - interval: 15s
    input_series:
      - series: exparse_feature_out_of_range_total{config="ranker",feature="age"}
        values: 0+0x40 5+5x39
    alert_rule_test:
      - {alertname: ExparseFeatureOutOfRange, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseFeatureOutOfRange
        eval_time: 11m
        exp_alerts:
          - exp_labels: {config: ranker, feature: age, severity: warning}
            exp_annotations:
              summary: age in ranker has values outside its range
              action: Look for a change of units or a sentinel in the job that computes it.
              runbook_url: docs/reference/runbook.md#exparsefeatureoutofrange

  - interval: 15s
    input_series:
      - series: exparse_broken_baseline_files
        values: 0+0x40 1+0x39
    alert_rule_test:
      - {alertname: ExparseBaselineBroken, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseBaselineBroken
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A baseline cannot be used, so drift may go unseen
              action: Make the file that the log names again, with exparse stats. Parsing is not affected.
              runbook_url: docs/reference/runbook.md#exparsebaselinebroken

  # This one is scraped every 2 minutes from the start.
  - interval: 2m
    input_series:
      - series: exparse_build_info{instance="a"}
        values: 1+0x15
    alert_rule_test:
      - alertname: ExparseScrapeTooSlow
        eval_time: 21m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a is scraped too seldom for exparse's alerts to be reliable
              action: Scrape it at least once a minute.
              runbook_url: docs/reference/runbook.md#exparsescrapetooslow

  # Its job's name does not say that it is exparse, and the other target is not exparse.
  - interval: 15s
    input_series:
      - series: exparse_build_info{job="pods",instance="a"}
        values: 1+0x40 stale
      - series: up{job="pods",instance="a"}
        values: 1+0x40 0+0x39
      - series: up{job="pods",instance="b"}
        values: 1+0x40 0+0x39
    alert_rule_test:
      - {alertname: ExparseScrapeFailing, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseScrapeFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: pods, instance: a, severity: warning}
            exp_annotations:
              summary: a cannot be scraped, so no other alert covers it
              action: Check that it is running, and that the network policy admits Prometheus's namespace.
              runbook_url: docs/reference/runbook.md#exparsescrapefailing

  - interval: 15s
    input_series:
      - series: exparse_feature_broken{config="ranker",feature="fare"}
        values: 0+0x40 1+0x39
    alert_rule_test:
      - {alertname: ExparseFeatureBroken, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseFeatureBroken
        eval_time: 11m
        exp_alerts:
          - exp_labels: {config: ranker, feature: fare, severity: critical}
            exp_annotations:
              summary: fare in ranker has a kind of value that the training data lacked
              action: The status page gives the cause. Roll back the job that writes the feature.
              runbook_url: docs/reference/runbook.md#exparsefeaturebroken

  # A small config's failures are not hidden by a large one's successes. Resends after a restart
  # and cancelled calls raise nothing.
  - interval: 1m
    input_series:
      - series: exparse_batches_total{config="ranker",code="OK"}
        values: 0+60x20
      - series: exparse_batches_total{config="ranker",code="INVALID_ARGUMENT"}
        values: 0+0x10 60+60x9
      - series: exparse_batches_total{config="search",code="OK"}
        values: 0+6000x20
      - series: exparse_batches_total{config="search",code="CANCELLED"}
        values: 0+6000x20
      - series: exparse_batches_total{config="_none",code="NOT_FOUND"}
        values: 0+0x7 900+10x12
    alert_rule_test:
      - {alertname: ExparseBatchesFailing, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseBatchesFailing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {config: ranker, severity: critical}
            exp_annotations:
              summary: 50% of the batches for ranker fail
              action: The status page says which caller sent what is wrong.
              runbook_url: docs/reference/runbook.md#exparsebatchesfailing

  # A caller has only an ID, which no replica knows.
  - interval: 15s
    input_series:
      - series: exparse_batches_total{config="ranker",code="OK"}
        values: 0+30x80
      - series: exparse_batches_total{config="_none",code="NOT_FOUND"}
        values: 0+0x40 10+10x39
    alert_rule_test:
      - alertname: ExparseBatchesFailing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {config: _none, severity: critical}
            exp_annotations:
              summary: 25% of the batches for _none fail
              action: The status page says which caller sent what is wrong.
              runbook_url: docs/reference/runbook.md#exparsebatchesfailing

  - interval: 15s
    input_series:
      - series: exparse_batch_duration_seconds_bucket{config="ranker",le="0.25"}
        values: 0+100x40 4090+90x39
      - series: exparse_batch_duration_seconds_bucket{config="ranker",le="1"}
        values: 0+100x80
      - series: exparse_batch_duration_seconds_bucket{config="ranker",le="+Inf"}
        values: 0+100x80
    alert_rule_test:
      - {alertname: ExparseBatchesSlow, eval_time: 10m, exp_alerts: []}
      - alertname: ExparseBatchesSlow
        eval_time: 17m
        exp_alerts:
          - exp_labels: {config: ranker, severity: warning}
            exp_annotations:
              summary: Over 1% of the batches for ranker take more than 250 ms
              action: The log's slow_batch lines say who called, and where the time went.
              runbook_url: docs/reference/runbook.md#exparsebatchesslow

  # One replica of two never gets the new version.
  - interval: 1m
    input_series:
      - series: exparse_config_info{config="ranker",id="old",instance="a"}
        values: 1+0x30
      - series: exparse_config_info{config="ranker",id="old",instance="b"}
        values: 1+0x10 stale
      - series: exparse_config_info{config="ranker",id="new",instance="b"}
        values: _x11 1+0x19
    alert_rule_test:
      - {alertname: ExparseReplicasDisagree, eval_time: 20m, exp_alerts: []}
      - alertname: ExparseReplicasDisagree
        eval_time: 27m
        exp_alerts:
          - exp_labels: {config: ranker, severity: warning}
            exp_annotations:
              summary: Replicas serve different versions of ranker
              action: Find the odd replica in exparse_config_info, and read its log.
              runbook_url: docs/reference/runbook.md#exparsereplicasdisagree
