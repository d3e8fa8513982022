"""All that needs PyTorch: the way from a module to a model file, and back."""
