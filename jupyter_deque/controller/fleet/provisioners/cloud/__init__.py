"""Machines from AWS and GCP: one provisioner, over a small class for each provider."""
