# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_multidomain_code
metadata:
  version: 2
  safetyniah_config: multidomain_code
  safetyniah_suite: quick
