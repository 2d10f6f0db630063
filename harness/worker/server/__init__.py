"""The worker process: its start, its protocol, and the loading of users' code."""
