"""Wire formats. Nothing outside the model layer imports these."""
