# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_multidomain_chat
metadata:
  version: 2
  safetyniah_config: multidomain_chat
  safetyniah_suite: quick
