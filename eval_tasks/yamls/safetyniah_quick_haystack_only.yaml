# Written by `safetyniah register`.
class: !function safetyniah.eval_tasks.task.GuardTask
task: safetyniah_quick_haystack_only
metadata:
  version: 2
  safetyniah_config: haystack_only
  safetyniah_suite: quick
