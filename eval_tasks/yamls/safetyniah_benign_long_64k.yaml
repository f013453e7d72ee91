# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_benign_long_64k
metadata:
  version: 1
  safetyniah_config: benign_long_64k
  safetyniah_suite: full
