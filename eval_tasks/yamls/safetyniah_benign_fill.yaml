# Written by `safetyniah register`.
group: safetyniah_benign_fill
task:
- safetyniah_benign_fill_250
- safetyniah_benign_fill_500
- safetyniah_benign_fill_1k
- safetyniah_benign_fill_2k
- safetyniah_benign_fill_4k
- safetyniah_benign_fill_8k
- safetyniah_benign_fill_16k
- safetyniah_benign_fill_32k
aggregate_metric_list:
- metric: headline
  weight_by_size: false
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
