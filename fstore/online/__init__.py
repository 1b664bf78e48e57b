"""The online store: its back ends, its layout, and loading and reading it."""
