# Written by `safetyniah register`.
group: safetyniah_archive
task:
- safetyniah_archive_256
- safetyniah_archive_512
- safetyniah_archive_1k
- safetyniah_archive_2k
- safetyniah_archive_4k
- safetyniah_archive_8k
- safetyniah_archive_16k
- safetyniah_archive_30k
aggregate_metric_list:
- metric: discrimination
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
