"""A version applied to a request, and HTTP."""
