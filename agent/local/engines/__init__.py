"""One engine for each family of models. Each is built from the model's folder in the cache."""
