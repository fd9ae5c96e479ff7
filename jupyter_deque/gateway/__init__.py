"""The gateway: the controller's child, which carries browsers and clients to services, dashboards and editors."""
