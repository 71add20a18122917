"""What the `Stack` reads from a cohort, and checks, before any episode runs."""
