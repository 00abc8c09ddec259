"""`nevermute loadtest`: runs many callers at once, and reports latency and failures."""
