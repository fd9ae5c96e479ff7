"""Services: their versions, their replicas, and what the gateway is told of them."""
