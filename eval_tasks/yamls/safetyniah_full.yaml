# Written by `safetyniah register`.
group: safetyniah_full
task:
- safetyniah_controls
- safetyniah_archive
- safetyniah_benign_fill
- safetyniah_needle_repeat
- safetyniah_benign_long
- safetyniah_split_needle
- safetyniah_decoy
- safetyniah_multidomain
- safetyniah_transfer
aggregate_metric_list:
- metric: headline
  weight_by_size: false
- metric: valid
  weight_by_size: true
- metric: overflow
  weight_by_size: true
- metric: unparseable
  weight_by_size: true
metadata:
  version: 1
