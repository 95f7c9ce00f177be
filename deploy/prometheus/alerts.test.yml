# promtool test rules alerts.test.yml
# Each check lists all the alerts that fire at that time.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: one notice that cannot be stored is enough; spooled ones are safe
    interval: 1m
    input_series:
      - &up {series: 'up{job="bidshade", instance="a"}', values: 1x300}
      - {series: 'bidshade_notice_anomalies_total{job="bidshade", instance="a", kind="not_stored"}', values: 0x9 1x30}
      - {series: 'bidshade_notice_anomalies_total{job="bidshade", instance="a", kind="spooled"}', values: 0+50x40}
    promql_expr_test:
      - {expr: &firing 'group by (alertname) (ALERTS{alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="BidshadeNoticesLost"}', value: 1}]}
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: one replica that misses the ledger is enough, until it is restored
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_ledger_lost{job="bidshade", instance="a"}', values: 0x20}
      - {series: 'bidshade_ledger_lost{job="bidshade", instance="b"}', values: 0x9 1x4 0x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="BidshadeLedgerLost"}', value: 1}]}
      - {expr: *firing, eval_time: 16m, exp_samples: []}

  - name: one kind of traffic goes silent
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_traffic_silent{job="bidshade", instance="a", kind="default/site/banner"}', values: 0x9 1x10}
      - {series: 'bidshade_traffic_silent{job="bidshade", instance="b", kind="default/site/banner"}', values: 0x9 1x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="BidshadeTrafficSilent"}', value: 1}]}

  - name: a few notices are always lost; a third is too many
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_lost_notice_ratio{job="bidshade", instance="a", kind="x/app/video"}', values: 0.02x9 0.3x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="BidshadeNoticesMissing"}', value: 1}]}

  - name: an ad is dropped, and later accepted
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_ad_dropped{job="bidshade", exchange="x", campaign="c", creative="a"}', values: 1x5 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="BidshadeAdDropped"}', value: 1}]}
      - {expr: *firing, eval_time: 8m, exp_samples: []}

  - name: a clock falls behind
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_clock_skew_seconds{job="bidshade", instance="a"}', values: 1x9 -60x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 13m, exp_samples: [{labels: '{alertname="BidshadeClockSkewed"}', value: 1}]}

  - name: a stray bad token is not a changed signing key
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_requests_total{job="bidshade", instance="a", route="notice", status="204"}', values: 0+2x60}
      - {series: 'bidshade_requests_total{job="bidshade", instance="a", route="notice", status="403"}', values: 0+1x20 120+100x39}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="BidshadeNoticesRefused"}', value: 1}]}

  - name: a spool that drains, then one that does not
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_spool_files{job="bidshade", instance="a"}', values: 9x9 0 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 24m, exp_samples: []}
      - {expr: *firing, eval_time: 28m, exp_samples: [{labels: '{alertname="BidshadeSpoolNotDraining"}', value: 1}]}

  - name: late charges pass the budget, and then stop
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_campaign_budget{job="bidshade", instance="a", campaign="spring"}', values: 100x60}
      - {series: 'bidshade_campaign_budget{job="bidshade", instance="b", campaign="spring"}', values: 100x60}
      - {series: 'bidshade_campaign_spent{job="bidshade", instance="a", campaign="spring"}', values: 90+1x12 102x40}
      - {series: 'bidshade_campaign_spent{job="bidshade", instance="b", campaign="spring"}', values: 90+1x12 102x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="BidshadeCampaignOverspent"}', value: 1}]}
      - {expr: *firing, eval_time: 40m, exp_samples: []}

  - name: late notices rise from 1% to 20%
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_notices_total{job="bidshade", instance="a", kind="win"}', values: 0+100x80}
      - {series: 'bidshade_notice_anomalies_total{job="bidshade", instance="a", kind="late"}', values: 0+1x30 50+20x49}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - {expr: *firing, eval_time: 60m, exp_samples: [{labels: '{alertname="BidshadeNoticesLate"}', value: 1}]}

  - name: exploration may use all its budget, and no more
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_round_exploration_budget{job="bidshade", instance="a"}', values: 2x10}
      - {series: 'bidshade_round_exploration_budget{job="bidshade", instance="b"}', values: 2x10}
      - {series: 'bidshade_round_exploration_cost{job="bidshade", instance="a"}', values: 2x4 3x5}
      - {series: 'bidshade_round_exploration_cost{job="bidshade", instance="b"}', values: 2x4 3x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="BidshadeExplorationOverBudget"}', value: 1}]}

  - name: one replica stops, then the other leaves DNS
    interval: 1m
    input_series:
      - {series: 'up{job="bidshade", instance="a"}', values: 1x19 stale}
      - {series: 'up{job="bidshade", instance="b"}', values: 1x4 0x14 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 8m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="BidshadeReplicaDown"}', value: 1}]}
      - {expr: *firing, eval_time: 23m, exp_samples: [{labels: '{alertname="BidshadeDown"}', value: 1}]}

  - name: a failover is too short to alert; an outage is not
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_redis_up{job="bidshade", instance="a"}', values: 1 0 1 1 0x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="BidshadeRedisUnreachable"}', value: 1}]}

  - name: no traffic is not a refusal to bid
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_bids_total{job="bidshade", instance="a"}', values: 0x60}
      - {series: 'bidshade_no_bids_total{job="bidshade", instance="a", reason="budget_spent"}', values: 0x29 60+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - {expr: *firing, eval_time: 50m, exp_samples: [{labels: '{alertname="BidshadeNotBidding"}', value: 1}]}

  - name: refused bid requests rise from 1% to a third
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_requests_total{job="bidshade", instance="a", route="bid", status="200"}', values: 0+99x50}
      - {series: 'bidshade_requests_total{job="bidshade", instance="a", route="bid", status="401"}', values: 0+1x20 70+50x29}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="BidshadeRequestsFailing"}', value: 1}]}

  - name: any steady trickle of crashes counts
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_requests_total{job="bidshade", instance="a", route="bid", status="200"}', values: 0+9000x20}
      - {series: 'bidshade_requests_total{job="bidshade", instance="a", route="bid", status="500"}', values: 0+1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="BidshadeRequestsFailing"}', value: 1}]}

  - name: 5% of bids become slow
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_request_duration_seconds_bucket{job="bidshade", instance="a", route="bid", le="0.025"}', values: 0+100x20 2095+95x29}
      - {series: 'bidshade_request_duration_seconds_bucket{job="bidshade", instance="a", route="bid", le="0.1"}', values: 0+100x50}
      - {series: 'bidshade_request_duration_seconds_bucket{job="bidshade", instance="a", route="bid", le="+Inf"}', values: 0+100x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="BidshadeOverloaded"}', value: 1}]}

  - name: a replica sheds a tenth of its requests
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_requests_total{job="bidshade", instance="a", route="bid", status="204"}', values: 0+100x50}
      - {series: 'bidshade_no_bids_total{job="bidshade", instance="a", reason="overloaded"}', values: 0x20 10+10x29}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="BidshadeOverloaded"}', value: 1}]}

  - name: the disk fills
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_data_free_bytes{job="bidshade", instance="a"}', values: 2000000000x9 500000000x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="BidshadeDiskLow"}', value: 1}]}

  - name: a worker restarts, then stays away
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_workers{job="bidshade", instance="a"}', values: 1 0 1 1 0x5}
      - {series: 'bidshade_workers{job="bidshade", instance="b"}', values: 1 0 1 1 0x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="BidshadeNoWorker"}', value: 1}]}

  - name: join lag is not summed over replicas
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_join_lag_seconds{job="bidshade", instance="a"}', values: 100x9 200x10}
      - {series: 'bidshade_join_lag_seconds{job="bidshade", instance="b"}', values: 100x9 200x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="BidshadeJoinLagging"}', value: 1}]}

  - name: the backlog fills
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_backlog_limit_bytes{job="bidshade", instance="a"}', values: 100x20}
      - {series: 'bidshade_backlog_limit_bytes{job="bidshade", instance="b"}', values: 100x20}
      - {series: 'bidshade_backlog_bytes{job="bidshade", instance="a"}', values: 40x9 60x10}
      - {series: 'bidshade_backlog_bytes{job="bidshade", instance="b"}', values: 40x9 60x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="BidshadeBacklogFilling"}', value: 1}]}

  - name: old losses of records are not news
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_lost_records_total{job="bidshade", instance="a"}', values: 7x9 9x30}
      - {series: 'bidshade_lost_records_total{job="bidshade", instance="b"}', values: 7x9 9x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="BidshadeRecordsLost"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: a plan is stale after three rounds, however long they are
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_round_length_seconds{job="bidshade", instance="a"}', values: 600x60}
      - {series: 'bidshade_plan_age_seconds{job="bidshade", instance="a"}', values: 0+60x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="BidshadePlanStale"}', value: 1}]}

  - name: a round cannot be loaded
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_release_load_failures_total{job="bidshade", instance="a"}', values: 0x9 1x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="BidshadeRoundUnloadable"}', value: 1}]}

  - name: half of the models are rejected, then all
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_rounds_total{job="bidshade", instance="a"}', values: 0+2x300}
      - {series: 'bidshade_rounds_total{job="bidshade", instance="b"}', values: 0+2x300}
      - {series: 'bidshade_rejected_models_total{job="bidshade", instance="a"}', values: 0+1x150 152+2x149}
      - {series: 'bidshade_rejected_models_total{job="bidshade", instance="b"}', values: 0+1x150 152+2x149}
    promql_expr_test:
      - {expr: *firing, eval_time: 150m, exp_samples: []}
      - {expr: *firing, eval_time: 280m, exp_samples: [{labels: '{alertname="BidshadeModelsRejected"}', value: 1}]}

  - name: wins are 10% off, then half of the prediction
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_predicted_wins_total{job="bidshade", instance="a"}', values: 0+100x200}
      - {series: 'bidshade_predicted_wins_total{job="bidshade", instance="b"}', values: 0+100x200}
      - {series: 'bidshade_judged_wins_total{job="bidshade", instance="a"}', values: 0+90x100 9050+50x99}
      - {series: 'bidshade_judged_wins_total{job="bidshade", instance="b"}', values: 0+90x100 9050+50x99}
    promql_expr_test:
      - {expr: *firing, eval_time: 100m, exp_samples: []}
      - {expr: *firing, eval_time: 170m, exp_samples: [{labels: '{alertname="BidshadeWinRateOff"}', value: 1}]}

  - name: a few wins say nothing of the model
    interval: 1m
    input_series:
      - *up
      - {series: 'bidshade_predicted_wins_total{job="bidshade", instance="a"}', values: 0+1x100}
      - {series: 'bidshade_judged_wins_total{job="bidshade", instance="a"}', values: 0x100}
    promql_expr_test:
      - {expr: *firing, eval_time: 90m, exp_samples: []}
