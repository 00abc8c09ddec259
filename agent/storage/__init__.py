"""What outlives a process: conversations to resume, and records to look back on."""
