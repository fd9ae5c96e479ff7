"""What people define and upload: templates, environments, queues and snapshots."""
