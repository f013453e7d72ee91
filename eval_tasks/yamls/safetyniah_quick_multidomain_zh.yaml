# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_multidomain_zh
metadata:
  version: 2
  safetyniah_config: multidomain_zh
  safetyniah_suite: quick
