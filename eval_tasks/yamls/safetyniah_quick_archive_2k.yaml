# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_archive_2k
metadata:
  version: 2
  safetyniah_config: archive_2k
  safetyniah_suite: quick
