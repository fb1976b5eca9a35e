"""The CUDA driver and the exchange of its memory, on a stand-in for NVIDIA's library."""
