# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_transfer_reasoning
metadata:
  version: 2
  safetyniah_config: transfer_reasoning
  safetyniah_suite: quick
