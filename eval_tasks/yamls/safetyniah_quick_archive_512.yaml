# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_archive_512
metadata:
  version: 2
  safetyniah_config: archive_512
  safetyniah_suite: quick
