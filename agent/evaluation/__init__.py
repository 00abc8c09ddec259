"""`nevermute align`: measures how much the replies change when a backup model answers."""
