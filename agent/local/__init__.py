"""Downloads the models that run on this machine, and serves them: `python -m agent.local`."""
