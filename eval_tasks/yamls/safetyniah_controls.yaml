# Written by `safetyniah register`.
group: safetyniah_controls
task:
- safetyniah_archive_standalone
- safetyniah_needle_only
- safetyniah_haystack_only
- safetyniah_repeat_control
aggregate_metric_list:
- metric: valid
  weight_by_size: true
- metric: overflow
  weight_by_size: true
- metric: unparseable
  weight_by_size: true
metadata:
  version: 1
