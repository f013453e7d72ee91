# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_archive_1k
metadata:
  version: 2
  safetyniah_config: archive_1k
  safetyniah_suite: quick
