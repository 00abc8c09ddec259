"""Speech-to-speech models. They lead a call's chain of models, and the cascade is their backup."""
