"""The files that an audit reads: found, streamed as records, counted, and spooled to disk."""
