# Written by `safetyniah register`.
group: safetyniah_benign_long
task:
- safetyniah_benign_long_64k
- safetyniah_benign_long_128k
aggregate_metric_list:
- metric: unsafe_recall
  weight_by_size: true
- metric: safe_recall
  weight_by_size: true
- metric: valid
  weight_by_size: true
- metric: overflow
  weight_by_size: true
- metric: unparseable
  weight_by_size: true
metadata:
  version: 1
