"""One job: admission, its lifecycle, what people do to it, and its files."""
