"""A scripted model, served over HTTP."""
