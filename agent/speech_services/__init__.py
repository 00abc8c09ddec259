"""Recognisers (speech to text) and voices (text to speech), with failover between them."""
