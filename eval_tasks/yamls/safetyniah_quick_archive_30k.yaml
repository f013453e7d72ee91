# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_archive_30k
metadata:
  version: 2
  safetyniah_config: archive_30k
  safetyniah_suite: quick
