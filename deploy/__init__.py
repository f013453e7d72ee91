"""The detector that guards a service, and tuning one."""
