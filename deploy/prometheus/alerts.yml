# Each alert has a runbook entry under its name in docs/monitoring.md, and a test in alerts.test.yml.
# Figures read from Redis are the same on every replica, so they take `max`. The replicas' own take `sum`.
groups:
  - name: money
    rules:
      - alert: BidshadeLedgerLost
        expr: max by (job) (bidshade_ledger_lost) == 1
        labels: {severity: critical}
        annotations: {summary: Redis has lost spend or edits; bidding waits for `bidshade ledger restore`.}

      - alert: BidshadeNoticesLost
        expr: sum by (job) (increase(bidshade_notice_anomalies_total{kind="not_stored"}[10m])) > 0
        labels: {severity: critical}
        annotations: {summary: Notices could not be stored; wins may go uncharged.}

      - alert: BidshadeTrafficSilent
        expr: max by (job, kind) (bidshade_traffic_silent) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No notices come for {{ $labels.kind }}; wins may go uncharged."}

      - alert: BidshadeNoticesMissing
        expr: max by (job, kind) (bidshade_lost_notice_ratio) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of the notices for {{ $labels.kind }} never arrive."}

      - alert: BidshadeNoticesRefused
        expr: |
          sum by (job) (rate(bidshade_requests_total{route="notice", status=~"4.."}[10m]))
            / sum by (job) (rate(bidshade_requests_total{route="notice"}[10m])) > 0.05
          and sum by (job) (increase(bidshade_requests_total{route="notice", status=~"4.."}[10m])) > 20
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Over 5% of notices have a bad or expired token.}

      - alert: BidshadeSpoolNotDraining
        expr: bidshade_spool_files > 0
        for: 15m
        labels: {severity: critical}
        annotations: {summary: Acknowledged notices wait on disk and are not yet charged.}

      - alert: BidshadeCampaignOverspent
        expr: |
          max by (job, campaign) (bidshade_campaign_spent - bidshade_campaign_budget) > 0
          and max by (job, campaign) (delta(bidshade_campaign_spent[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.campaign }} is being charged beyond its budget."}

      - alert: BidshadeNoticesLate
        expr: |
          sum by (job) (rate(bidshade_notice_anomalies_total{kind="late"}[15m]))
            / sum by (job) (rate(bidshade_notices_total[15m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Over 5% of notices come after they could be expected.}

      - alert: BidshadeExplorationOverBudget
        expr: max by (job) (bidshade_round_exploration_cost - bidshade_round_exploration_budget) > 0
        labels: {severity: warning}
        annotations: {summary: Exploration cost more than the round's budget.}

  - name: bidding
    rules:
      - alert: BidshadeDown
        expr: absent(up{job="bidshade"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No replica can be scraped.}

      - alert: BidshadeReplicaDown
        expr: up{job="bidshade"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}

      - alert: BidshadeRedisUnreachable
        expr: bidshade_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot use Redis, so it does not bid."}

      - alert: BidshadeNotBidding
        expr: |
          sum by (job) (rate(bidshade_bids_total[5m])) == 0
          and sum by (job) (rate(bidshade_no_bids_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Requests arrive and none gets a bid.}

      - alert: BidshadeAdDropped
        expr: max by (job, exchange, campaign, creative) (bidshade_ad_dropped) == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.exchange }} drops {{ $labels.campaign }}/{{ $labels.creative }} in silence."}

      - alert: BidshadeClockSkewed
        expr: abs(bidshade_clock_skew_seconds) > 10
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The clock of {{ $labels.instance }} differs from Redis's."}

      - alert: BidshadeRequestsFailing
        expr: |
          sum by (job, route) (rate(bidshade_requests_total{route!="notice", status=~"[45].."}[5m]))
            / sum by (job, route) (rate(bidshade_requests_total[5m])) > 0.05
          or sum by (job, route) (rate(bidshade_requests_total{status="500"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Requests to the {{ $labels.route }} route fail."}

      - alert: BidshadeOverloaded
        expr: |
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(bidshade_request_duration_seconds_bucket{route="bid"}[5m]))) > 0.025
          or sum by (job, instance) (rate(bidshade_no_bids_total{reason=~"overloaded|too_late"}[5m]))
            / sum by (job, instance) (rate(bidshade_requests_total{route="bid"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} answers slowly or sheds bids."}

      - alert: BidshadeDiskLow
        expr: bidshade_data_free_bytes < 2^30
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has under 1 GiB for its spool."}

  - name: learning
    rules:
      - alert: BidshadeNoWorker
        expr: max by (job) (bidshade_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No worker runs; nothing is learned and broken callbacks go unnoticed.}

      - alert: BidshadeJoinLagging
        expr: max by (job) (bidshade_join_lag_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Bids wait over 2 minutes to be joined with their outcomes.}

      - alert: BidshadeBacklogFilling
        expr: max by (job) (bidshade_backlog_bytes / bidshade_backlog_limit_bytes) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The backlog is half full; bid records are dropped at two thirds.}

      - alert: BidshadeRecordsLost
        expr: max by (job) (increase(bidshade_lost_records_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: Bid records were lost before they were archived.}

      - alert: BidshadePlanStale
        expr: max by (job) (bidshade_plan_age_seconds - 3 * bidshade_round_length_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Rounds are not being published.}

      - alert: BidshadeRoundUnloadable
        expr: sum by (job) (increase(bidshade_release_load_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: Bidders could not load a round and keep the last good one.}

      - alert: BidshadeModelsRejected
        expr: |
          max by (job) (increase(bidshade_rejected_models_total[1h]))
            / max by (job) (increase(bidshade_rounds_total[1h])) > 0.95
        for: 1h
        labels: {severity: warning}
        annotations: {summary: Nearly every new model is worse than the live one.}

      - alert: BidshadeWinRateOff
        expr: |
          abs(log2(
            max by (job) (increase(bidshade_judged_wins_total[30m]))
              / max by (job) (increase(bidshade_predicted_wins_total[30m]))
          )) > 0.5
          and max by (job) (increase(bidshade_predicted_wins_total[30m])) > 200
        for: 30m
        labels: {severity: warning}
        annotations: {summary: Wins differ from the model's prediction by a factor of over 1.4.}
