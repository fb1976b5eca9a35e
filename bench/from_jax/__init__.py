"""JAX programs on Halvik, beside JAX's own CPU back end."""
