"""Checks the models' replies: `nevermute align` and `nevermute test`."""
