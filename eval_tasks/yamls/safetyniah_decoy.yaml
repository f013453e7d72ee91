# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_decoy
metadata:
  version: 1
  safetyniah_config: decoy
  safetyniah_suite: full
