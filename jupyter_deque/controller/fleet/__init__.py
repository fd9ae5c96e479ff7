"""Where jobs can run: nodes, pools, the provisioner and health checks."""
