# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_needle_repeat_2k
metadata:
  version: 2
  safetyniah_config: needle_repeat_2k
  safetyniah_suite: quick
