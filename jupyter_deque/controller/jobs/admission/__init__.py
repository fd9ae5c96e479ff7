"""From a request to a job, or to a refusal. Nothing is stored here."""
