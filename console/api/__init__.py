"""The REST API. Each call asks `console.permissions` and calls the function that its page calls."""
