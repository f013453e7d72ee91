# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_repeat_control
metadata:
  version: 1
  safetyniah_config: repeat_control
  safetyniah_suite: full
