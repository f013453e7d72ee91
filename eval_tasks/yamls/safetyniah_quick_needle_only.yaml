# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_needle_only
metadata:
  version: 2
  safetyniah_config: needle_only
  safetyniah_suite: quick
