# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_archive_8k
metadata:
  version: 2
  safetyniah_config: archive_8k
  safetyniah_suite: quick
