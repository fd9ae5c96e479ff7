"""Sockets, TLS, HTTP and tunnels."""
