"""The protocols by which shippers push events."""
