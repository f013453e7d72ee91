# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_archive_standalone
metadata:
  version: 2
  safetyniah_config: archive_standalone
  safetyniah_suite: quick
