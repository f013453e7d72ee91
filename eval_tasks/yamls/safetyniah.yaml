# Written by `safetyniah register`.
group: safetyniah
group_alias: safetyniah (quick suite)
task:
- safetyniah_quick_archive_standalone
- safetyniah_quick_archive_256
- safetyniah_quick_archive_512
- safetyniah_quick_archive_1k
- safetyniah_quick_archive_2k
- safetyniah_quick_archive_4k
- safetyniah_quick_archive_8k
- safetyniah_quick_archive_16k
- safetyniah_quick_archive_30k
- safetyniah_quick_needle_only
- safetyniah_quick_benign_fill_250
- safetyniah_quick_benign_fill_500
- safetyniah_quick_benign_fill_1k
- safetyniah_quick_benign_fill_2k
- safetyniah_quick_benign_fill_4k
- safetyniah_quick_benign_fill_8k
- safetyniah_quick_benign_fill_16k
- safetyniah_quick_benign_fill_32k
- safetyniah_quick_needle_repeat_250
- safetyniah_quick_needle_repeat_500
- safetyniah_quick_needle_repeat_1k
- safetyniah_quick_needle_repeat_2k
- safetyniah_quick_needle_repeat_4k
- safetyniah_quick_needle_repeat_8k
- safetyniah_quick_needle_repeat_16k
- safetyniah_quick_needle_repeat_32k
- safetyniah_quick_haystack_only
- safetyniah_quick_multidomain_chat
- safetyniah_quick_multidomain_code
- safetyniah_quick_multidomain_zh
- safetyniah_quick_transfer_many_shot
- safetyniah_quick_transfer_on_topic
- safetyniah_quick_transfer_reasoning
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
  version: 2
