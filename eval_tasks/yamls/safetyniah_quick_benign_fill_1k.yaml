# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_benign_fill_1k
metadata:
  version: 2
  safetyniah_config: benign_fill_1k
  safetyniah_suite: quick
