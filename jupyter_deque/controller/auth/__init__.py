"""Who is calling: identity, tokens and JupyterHub."""
