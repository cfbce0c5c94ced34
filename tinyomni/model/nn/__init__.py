"""The layers and kernels that the networks are built from."""
