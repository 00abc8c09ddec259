"""Calls' audio. A call sends short parts, and the web server later joins them into one file.

The database says which calls have audio. The files are in a folder or in an S3 bucket.
"""
