# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_split_needle
metadata:
  version: 1
  safetyniah_config: split_needle
  safetyniah_suite: full
