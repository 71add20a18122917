"""Run folders, on disk or in S3."""
