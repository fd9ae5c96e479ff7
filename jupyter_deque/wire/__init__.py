"""What both ends of a connection share."""
