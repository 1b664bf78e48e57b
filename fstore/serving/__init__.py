"""The online store, and answering requests."""
