# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_needle_repeat_16k
metadata:
  version: 2
  safetyniah_config: needle_repeat_16k
  safetyniah_suite: quick
