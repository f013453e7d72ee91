"""Running a guard on OpenAI-compatible servers."""
