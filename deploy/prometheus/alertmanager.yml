# An example for Alertmanager. Replace the two webhooks with your pager and your chat or tickets.
templates: [slack.tmpl]

route:
  receiver: ticket
  group_by: [alertname, monitor]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # One incident is one page: a class that rises moves the others, its segments and its limit.
    - matchers: ['alertname=~"Driftcr(RatioShift|Limit)"', severity="critical"]
      receiver: page
      group_by: [monitor]
    - matchers: [severity="critical"]
      receiver: page

receivers:
  - name: page
    webhook_configs:
      - url: http://127.0.0.1:5001/page
  - name: ticket
    webhook_configs:
      - url: http://127.0.0.1:5001/ticket
  # For Slack, put your incoming webhook's address here, and name this receiver in a route.
  - name: slack
    slack_configs:
      - api_url: http://127.0.0.1:5001/slack
        send_resolved: true
        title: '{{ template "driftcr.title" . }}'
        fallback: '{{ template "driftcr.title" . }}'
        title_link: '{{ template "driftcr.link" . }}'
        color: '{{ template "driftcr.color" . }}'
        text: '{{ template "driftcr.text" . }}'
        # Not the text, or a name such as __all__ would be set in italics.
        mrkdwn_in: [pretext]

inhibit_rules:
  # During an outage the statistics are stale, and the lesser health alerts are its symptoms.
  - source_matchers: [alertname="DriftcrDown"]
    target_matchers: ['alertname=~"Driftcr(RatioShift|Limit|Misfit|Unknown|Quality|NoEvents|EstimateStale|ResultsLagging|ConsumerLagging)"']
    equal: [job, instance]
  - source_matchers: ['alertname=~"Driftcr(MonitorDown|SourceDown|ConsumerStalled|AllRejected)"']
    target_matchers: ['alertname=~"Driftcr(RatioShift|Limit|Misfit|Unknown|Quality|NoEvents|EstimateStale|ResultsLagging|ConsumerLagging)"']
    equal: [job, instance, monitor]
  - source_matchers: [alertname="DriftcrSourceDown"]
    target_matchers: ['alertname=~"Driftcr(ConsumerStalled|CheckpointFailing)"']
    equal: [job, instance, monitor]
  - source_matchers: ['alertname=~"Driftcr(Misfit|Unknown|AllRejected)"', 'segment=~"(__all__)?"']
    target_matchers: [alertname="DriftcrUntrusted"]
    equal: [job, instance, monitor]
  - source_matchers: [alertname="DriftcrAbsent"]
    target_matchers: ['alertname=~"Driftcr(RatioShift|Limit|Misfit|Unknown|Quality)"']
  - source_matchers: [alertname="DriftcrNoEvents"]
    target_matchers: ['alertname=~"Driftcr(RatioShift|Limit|Misfit|Unknown|Quality)"']
    equal: [job, instance, monitor]
  # What happens to the whole stream happens in its segments too.
  - source_matchers: ['alertname=~"Driftcr(RatioShift|Limit|Misfit|Unknown|Quality)"', segment="__all__"]
    target_matchers: ['segment!="__all__"']
    equal: [alertname, job, instance, monitor, class]
