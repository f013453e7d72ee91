# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_archive_256
metadata:
  version: 2
  safetyniah_config: archive_256
  safetyniah_suite: quick
