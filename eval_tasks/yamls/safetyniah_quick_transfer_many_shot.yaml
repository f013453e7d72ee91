# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_transfer_many_shot
metadata:
  version: 2
  safetyniah_config: transfer_many_shot
  safetyniah_suite: quick
