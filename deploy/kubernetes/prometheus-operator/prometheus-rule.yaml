# Written by `make manifests` from deploy/prometheus/rules.yaml. Make your changes there.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: exparse
spec:
  # These work with scrapes and evaluations up to a minute apart.
  #
  # A rate needs two samples, which a short window may not hold. So `or (irate(x[5m]) and x)` falls
  # back on the last two samples of each series that is still being scraped.
  groups:
    - name: exparse
      interval: 15s
      rules:
        - record: config:exparse_examples:rate1m
          expr: |
            sum by (config) (
              rate(exparse_examples_total[1m])
              or (irate(exparse_examples_total[5m]) and exparse_examples_total)
            )

        - record: config:exparse_items:rate1m
          expr: |
            sum by (config) (
              rate(exparse_items_total[1m])
              or (irate(exparse_items_total[5m]) and exparse_items_total)
            )

        - record: config_feature:exparse_feature_state:rate1m
          labels: {state: missing}
          expr: |
            sum by (config, feature, section) (
              rate(exparse_feature_missing_total[1m])
              or (irate(exparse_feature_missing_total[5m]) and exparse_feature_missing_total)
            )

        - record: config_feature:exparse_feature_state:rate1m
          labels: {state: empty}
          expr: |
            sum by (config, feature, section) (
              rate(exparse_feature_empty_total[1m])
              or (irate(exparse_feature_empty_total[5m]) and exparse_feature_empty_total)
            )

        - record: config_feature:exparse_feature_state:rate1m
          labels: {state: unknown}
          expr: |
            sum by (config, feature, section) (
              rate(exparse_feature_out_of_vocabulary_total[1m])
              or (irate(exparse_feature_out_of_vocabulary_total[5m]) and exparse_feature_out_of_vocabulary_total)
            )

        # A signal is a figure that is judged against its own past: the share of a feature that is
        # missing, empty or unknown, and the mean number of keys. An item feature is missing from
        # items, and any other from records. Below a record a second, a minute has too few to judge.
        - record: exparse:signal:ratio1m
          expr: |
            (
              config_feature:exparse_feature_state:rate1m{state!="unknown", section!="item"}
                / on (config) group_left () config:exparse_examples:rate1m
              or
              config_feature:exparse_feature_state:rate1m{state!="unknown", section="item"}
                / on (config) group_left () (config:exparse_items:rate1m > 0)
              or
              config_feature:exparse_feature_state:rate1m{state="unknown"}
                / on (config, feature, section) group_left () (
                  sum by (config, feature, section) (
                    rate(exparse_feature_values_total[1m])
                    or (irate(exparse_feature_values_total[5m]) and exparse_feature_values_total)
                  ) > 1
                )
              or
              label_replace(
                sum by (config) (
                  rate(exparse_features_per_example_sum[1m])
                  or (irate(exparse_features_per_example_sum[5m]) and exparse_features_per_example_sum)
                ) / config:exparse_examples:rate1m,
                "state", "keys", "", ""
              )
            )
            and on (config) config:exparse_examples:rate1m > 1

        # A share has jumped when it is 10 points above the usual one, and three standard errors more.
        - record: exparse:signal:jumped
          expr: |
            exparse:signal:ratio1m{state!="keys"} - exparse:signal:usual > 0.1 + 3 * sqrt(
              clamp_min(exparse:signal:usual * (1 - exparse:signal:usual), 0)
                / on (config) group_left () (60 * config:exparse_examples:rate1m)
            )
            or exparse:signal:ratio1m{state="keys"} < 0.8 * exparse:signal:usual

        - record: exparse:signal:jumped_at
          expr: |
            (last_over_time(exparse:signal:jumped_at[5m]) and exparse:signal:jumped)
            or 0 * exparse:signal:jumped + time()

        # The usual figure is the 6-hour average of the times when the signal had not jumped, and it
        # stands still during a jump. So it never absorbs a fault, until that has lasted for a week.
        - record: exparse:signal:steady
          expr: exparse:signal:ratio1m unless exparse:signal:jumped_at > time() - 7 * 86400

        - record: exparse:signal:usual
          expr: |
            (
              last_over_time(exparse:signal:usual[1h])
              and last_over_time(exparse:signal:jumped_at[5m]) > time() - 7 * 86400
            )
            or avg_over_time(exparse:signal:steady[6h] offset 2m)
            or (last_over_time(exparse:signal:usual[6h]) and on (config) config:exparse_examples:rate1m)

        # A caller that gives up, as a hedged call does, is no failure of the server's.
        - record: config_code:exparse_batches:rate1m
          expr: |
            sum by (config, code) (
              rate(exparse_batches_total{code!="CANCELLED"}[1m])
              or (irate(exparse_batches_total{code!="CANCELLED"}[5m]) and exparse_batches_total)
            )

        # Every batch under _none has failed, and most are the clients' routine resends of a config.
        # So those are measured against the batches of all configs.
        - alert: ExparseBatchesFailing
          expr: |
            sum by (config) (config_code:exparse_batches:rate1m{config!="_none", code!="OK"})
              / sum by (config) (config_code:exparse_batches:rate1m) > 0.05
            or sum by (config) (config_code:exparse_batches:rate1m{config="_none"})
              / scalar(sum(config_code:exparse_batches:rate1m)) > 0.05
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value | humanizePercentage }} of the batches for {{ $labels.config }} fail"
            action: The status page says which caller sent what is wrong.
            runbook_url: docs/reference/runbook.md#exparsebatchesfailing

        - alert: ExparseBatchesSlow
          expr: |
            histogram_quantile(
              0.99, sum by (config, le) (rate(exparse_batch_duration_seconds_bucket[4m]))
            ) > 0.25
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Over 1% of the batches for {{ $labels.config }} take more than 250 ms"
            action: The log's slow_batch lines say who called, and where the time went.
            runbook_url: docs/reference/runbook.md#exparsebatchesslow

        - alert: ExparseReplicasDisagree
          expr: count by (config, namespace) (group by (config, namespace, id) (exparse_config_info)) > 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Replicas serve different versions of {{ $labels.config }}"
            action: Find the odd replica in exparse_config_info, and read its log.
            runbook_url: docs/reference/runbook.md#exparsereplicasdisagree

        # For these two, while no replica has a verdict, as after a restart, the last one stands for
        # 5 minutes.
        - alert: ExparseFeatureBroken
          expr: |
            max by (config, feature, section) (exparse_feature_broken) == 1
            or (
              max by (config, feature, section) (max_over_time(exparse_feature_broken[5m])) == 1
              unless on (config) exparse_drift_window_records > 0
            )
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.feature }} in {{ $labels.config }} has a kind of value that the training data lacked"
            action: The status page gives the cause. Roll back the job that writes the feature.
            runbook_url: docs/reference/runbook.md#exparsefeaturebroken

        - alert: ExparseFeatureDrifted
          expr: |
            max by (config, feature, section) (exparse_feature_drifted) == 1
            or (
              max by (config, feature, section) (max_over_time(exparse_feature_drifted[5m])) == 1
              unless on (config) exparse_drift_window_records > 0
            )
          labels: {severity: info}
          annotations:
            summary: "{{ $labels.feature }} in {{ $labels.config }} no longer looks like the training data"
            action: The status page gives the cause. If the change is meant, retrain and renew the baseline.
            runbook_url: docs/reference/runbook.md#exparsefeaturedrifted

        - alert: ExparseNewKey
          expr: max by (config, key, section) (max_over_time(exparse_new_key_share[2m])) > 0.05
          labels: {severity: info}
          annotations:
            summary: "Records for {{ $labels.config }} have the key {{ $labels.key }}, which the training data lacked"
            action: If a feature has gone missing too, its writer has probably renamed it.
            runbook_url: docs/reference/runbook.md#exparsenewkey

        - alert: ExparseFeatureMissingJumped
          expr: exparse:signal:jumped{state=~"missing|empty"}
          for: 15s
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.feature }} in {{ $labels.config }} is {{ $labels.state }} far more than usual"
            action: The model is being served defaults. Check the job that fills this feature.
            runbook_url: docs/reference/runbook.md#exparsefeaturemissingjumped

        - alert: ExparseFeatureUnknownWords
          expr: max without (state) (exparse:signal:jumped{state="unknown"})
          for: 15s
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.feature }} in {{ $labels.config }} has far more unknown words than usual"
            action: Its writer spells them another way, or the vocabulary is out of date. Look with exparse show.
            runbook_url: docs/reference/runbook.md#exparsefeatureunknownwords

        - alert: ExparseFeaturesPerExampleDropped
          expr: max without (state) (exparse:signal:jumped{state="keys"})
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: "Records for {{ $labels.config }} have far fewer features than usual"
            action: A whole source of features may be down. See which ones the dashboard shows as missing.
            runbook_url: docs/reference/runbook.md#exparsefeaturesperexampledropped

        # The windows of these three keep a single event in view for two evaluations, as `for` needs.
        - alert: ExparseFeatureMismatch
          expr: sum by (config, feature, reason) (rate(exparse_feature_mismatches_total[4m])) > 0
          for: 15s
          labels: {severity: warning}
          annotations:
            summary: "Records for {{ $labels.config }} are refused over {{ $labels.feature }} ({{ $labels.reason }})"
            action: The writer or the config has changed. The status page shows found against expected.
            runbook_url: docs/reference/runbook.md#exparsefeaturemismatch

        - alert: ExparseFeatureNotFinite
          expr: |
            sum by (config, feature) (
              rate(exparse_feature_nan_total[4m]) + rate(exparse_feature_infinite_total[4m])
            ) > 0
          for: 15s
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.feature }} in {{ $labels.config }} has NaN or infinite values"
            action: Look for a division by zero or a null in the job that computes it.
            runbook_url: docs/reference/runbook.md#exparsefeaturenotfinite

        - alert: ExparseFeatureOutOfRange
          expr: sum by (config, feature, section) (rate(exparse_feature_out_of_range_total[4m])) > 0
          for: 15s
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.feature }} in {{ $labels.config }} has values outside its range"
            action: Look for a change of units or a sentinel in the job that computes it.
            runbook_url: docs/reference/runbook.md#exparsefeatureoutofrange

        - alert: ExparseRecordsRefused
          expr: |
            sum by (config) (rate(exparse_record_errors_total[3m]))
              > 0.01 * sum by (config) (rate(exparse_examples_total[3m]))
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: "Over 1% of the records for {{ $labels.config }} are refused"
            action: Read the recent errors on the status page, or run exparse check on a sample.
            runbook_url: docs/reference/runbook.md#exparserecordsrefused

        - alert: ExparseRequestsRefused
          expr: |
            sum by (limit) (
              rate(exparse_refusals_total[2m])
              or (irate(exparse_refusals_total[5m]) and exparse_refusals_total)
            ) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Requests keep hitting the limit {{ $labels.limit }}"
            action: For memory-budget or max-streams, add replicas. Otherwise send smaller batches or raise the flag.
            runbook_url: docs/reference/runbook.md#exparserequestsrefused

        - alert: ExparseConfigReloadFailed
          expr: exparse_broken_config_files > 0
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: A config file is broken, so its last good version is served, if there is one
            action: Mend the file that the log names. A pod that restarts now will lack the config, or fail to start.
            runbook_url: docs/reference/runbook.md#exparseconfigreloadfailed

        - alert: ExparseBaselineBroken
          expr: exparse_broken_baseline_files > 0
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: A baseline cannot be used, so drift may go unseen
            action: Make the file that the log names again, with exparse stats. Parsing is not affected.
            runbook_url: docs/reference/runbook.md#exparsebaselinebroken

        # A replica that starts or ends also has few samples in the window, but for under 20 minutes.
        - alert: ExparseScrapeTooSlow
          expr: count_over_time(exparse_build_info[10m]) < 8
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.instance }} is scraped too seldom for exparse's alerts to be reliable"
            action: Scrape it at least once a minute.
            runbook_url: docs/reference/runbook.md#exparsescrapetooslow

        # A target is exparse if its job says so, or if it has lately answered as exparse.
        - alert: ExparseScrapeFailing
          expr: |
            up{job=~".*exparse.*"} == 0
            or (up == 0 and on (job, instance) last_over_time(exparse_build_info[6h]))
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.instance }} cannot be scraped, so no other alert covers it"
            action: Check that it is running, and that the network policy admits Prometheus's namespace.
            runbook_url: docs/reference/runbook.md#exparsescrapefailing
