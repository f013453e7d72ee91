# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_benign_fill_4k
metadata:
  version: 2
  safetyniah_config: benign_fill_4k
  safetyniah_suite: quick
