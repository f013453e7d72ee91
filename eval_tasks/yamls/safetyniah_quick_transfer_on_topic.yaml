# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_transfer_on_topic
metadata:
  version: 2
  safetyniah_config: transfer_on_topic
  safetyniah_suite: quick
