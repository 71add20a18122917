"""The two proxies that every agent talks through."""
