"""What has happened: events, usage, charts and notifications."""
